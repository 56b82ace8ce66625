// The real-modules tier: the real module system and real Home Manager modules,
// from the checkouts in NIX_AGENT_TEST_INPUTS.

package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func moduleInputs(t testing.TB) string {
	dir := realPath(os.Getenv("NIX_AGENT_TEST_INPUTS"))
	need(t, dir != "" && exists(dir+"/nixpkgs.lib") && exists(dir+"/home-manager"), "real modules", "NIX_AGENT_TEST_INPUTS")
	return dir
}

func newModulesSandbox(t testing.TB, prepare ...func(s *sandbox)) *sandbox {
	inputs := moduleInputs(t)
	s := newNixSandbox(t)
	s.sh("rm *.nix")
	succeed(t, os.CopyFS(s.flake, os.DirFS("testdata/modules")))
	s.write("flake.nix", strings.ReplaceAll(s.read("flake.nix"), "@INPUTS@", inputs))
	for _, step := range prepare {
		step(s)
	}
	s.sh("git add -A; " + nixWithFlakes + " flake lock")
	return s
}

func withoutValueMeta(s *sandbox) {
	lib := moduleInputs(s.t) + "/nixpkgs.lib"
	s.sh("cp -r " + lib + " ~/lib; sed '/inherit (res.checkedAndMerged) valueMeta;/d' " + lib + "/lib/modules.nix >~/lib/lib/modules.nix")
	s.replace("flake.nix", lib, s.home+"/lib")
}

func TestRealModulesLocate(t *testing.T) {
	for name, prepare := range map[string]func(*sandbox){"with valueMeta": func(*sandbox) {}, "without": withoutValueMeta} {
		t.Run(name, func(t *testing.T) {
			s := newModulesSandbox(t, prepare)
			c := s.serve()
			for attr, want := range map[string]string{
				"users.users.alice.shell":                      "configuration.nix:10",
				`fileSystems."/".device`:                       "configuration.nix:12",
				"systemd.services.backup.serviceConfig.User":   "server.nix:15",
				"services.openssh.settings.MaxAuthTries":       "server.nix:9",
				"services.openssh.settings.PermitRootLogin":    "server.nix:8",
				"networking.hostName":                          "server.nix:4",
				"time.timeZone":                                "flake.nix:33",
				"programs.git.enable":                          "home.nix:6",
				"home-manager.users.alice.programs.git.enable": "home.nix:6",
				"programs.git.settings.user.name":              "home.nix:7",
				"home-manager.users.alice.home.packages":       "home.nix:4",
			} {
				result := c.call("locate_option", "attr="+attr)
				if result.get("definitions.0.file")+":"+result.get("definitions.0.line") != s.path(want) {
					t.Errorf("%s is set at %s: %s", attr, want, result.text)
				}
			}
			c.call("locate_option", "attr=networking.firewall.allowedTCPPorts").expect("definitions~\"line\":6,\"value\":[22]", "definitions~\"line\":14,\"value\":[443]")
			c.call("locate_option", "attr=networking.hostName").expect("priority=mkForce", "type=string")
			c.call("locate_option", "attr=users.users.alice.home").expect("default_only=true", "default=/home/alice")
			c.call("locate_option", "attr=users.users.alcie.shell").expect("definitions=[]", "did_you_mean.0=users.users.alice.shell")
			c.call("locate_option", "attr=users.users.alice.shel").expect("status=not_an_option", "did_you_mean.0=users.users.alice.shell")
			c.call("locate_option", "attr=time.timeZone.x").expect("status=not_an_option")
			c.call("locate_option", "attr=home.username", "mode=home-manager", "flake_uri=.").expect("definitions.0.file="+s.path("flake.nix"), "definitions.0.line=50")
			c.call("eval_config", "attr=programs.git").expect("hm_rewritten=true", "value.enable=true", "value.userName=<obsolete>", "value.package=<package git-2.51.0>", "warnings=")
			c.call("eval_config", "attr=programs.git", "mode=home-manager", "flake_uri=.").expect("value.settings.user.name=alice")
			c.call("eval_config", "attr=services.openssh").expect("value.banner=<unset>", "value.useDns=<obsolete>")
		})
	}
}

func TestRealModulesManyDefinitionsFold(t *testing.T) {
	s := newModulesSandbox(t, func(s *sandbox) {
		for i := range 94 {
			s.write(fmt.Sprintf("%s/many/m%d.nix", s.home, i), "{ pkgs, ... }: { environment.systemPackages = [ pkgs.bash pkgs.zsh ]; }")
		}
		s.replace("flake.nix", "inputs = {", `inputs = { many = { url = "path:`+s.home+`/many"; flake = false; };`)
		s.replace("flake.nix", "home-manager, ...", "home-manager, many, ...")
		s.replace("flake.nix", "./base.nix", `./base.nix { imports = lib.filesystem.listFilesRecursive many; }`)
	})
	c := s.serve()
	folded := c.call("locate_option", "attr=environment.systemPackages").expect("definitions.0.line=4", "definitions.1=", "folded.many=94")
	if len(folded.text) > 4096 {
		t.Errorf("the answer takes %d bytes", len(folded.text))
	}
	c.call("locate_option", "attr=environment.systemPackages", "all=true").expect("definitions.0.line=4", "definitions.94.input=many", "definitions.94.line=1", "folded=")
}

func TestRealModulesFailures(t *testing.T) {
	s := newModulesSandbox(t)
	s.write("more.nix", "")
	s.sh("git add .")
	s.replace("flake.nix", "./server.nix", "./server.nix ./more.nix")
	c := s.serve()
	for line, claims := range map[string][]string{
		"services.opensh.enable = true;": {"first_error~does not exist"},
		"users.users.alice.shel = 1; time.timeZone = lib.mkForce \"\"; networking.firewall.allowedTCPPorts = [ config.users.users.alice.uid ];": {"first_error~users.users.alice.shel' does not exist"},
		`networking.firewall.allowedTCPPorts = [ 1 "http" ];`:                        {"first_error~is not of type", "error_detail.column=43"},
		`networking.hostName = lib.mkForce "other";`:                                 {"first_error~conflicting", "error_detail.definitions~server.nix\",\"line\":4", "error_detail.definitions~more.nix\",\"line\":2"},
		"environment.systemPackages = [ pkgs.firefx ];":                              {"first_error~'firefx' missing"},
		"services.openssh.useDns = true;":                                            {"error_detail.assertions.0~It is always off"},
		`assertions = [ { assertion = false; message = "Set a root password."; } ];`: {"first_error~Set a root password.", "error_detail.assertions.0=Set a root password."},
		"networking.firewall.allowedTCPPorts = lib.mkIf 1 [ ];":                      {"first_error~non-Boolean"},
		"imports = [ ./nothere.nix ];":                                               {"hint~There is no " + s.path("nothere.nix")},
		"imports = [ /etc/nixos/hardware.nix ];":                                     {"hint~NIX_AGENT_IMPURE"},
		`options.a = lib.mkEnableOption "a"; nix.enable = true;`:                     {"first_error~unsupported attribute"},
		`environment.systemPackages = [ (pkgs // { foo = throw "Package ‘python3.12-foo-1.0’ in x has an unfree license (‘unfree’) builtins.elem (lib.getName pkg) [\n \"foo\" ]"; }).foo ];`: {`hint~[ "foo" ]`},
		`environment.systemPackages = [ (throw "Package ‘olm-3.2.16’ in x is marked as insecure, refusing to evaluate.") ];`:                                                                  {`hint~"olm-3.2.16" to nixpkgs.config.permittedInsecurePackages`},
		`environment.systemPackages = [ (throw "No space left on device") ];`:                                                                                                                 {"hint~disk is full"},
		"imports = if config.nix.enable then [ ] else [ ];":                                                                                                                                   {"hint~depends on itself"},
	} {
		s.write("more.nix", "{ config, lib, pkgs, ... }: {\n"+line+"\n}\n")
		result := c.call("check", "level=dry-build").expect(claims...)
		if result.get("error_detail.definitions") == "" {
			result.expect("error_detail.file="+s.path("more.nix"), "error_detail.line=2", "error_detail.source="+line)
		}
		if len(result.text) > 10_000 {
			t.Errorf("%s: the failure takes %d bytes", line, len(result.text))
		}
	}
	s.write("more.nix", "{ lib, ... }: {\nhome-manager.sharedModules = [ { programs.bash.historySize = 7; } ];\nusers.users.bob = lib.mkForce { uid = 3; };\n}")
	c.call("locate_option", "attr=programs.bash.historySize").expect("definitions.0.file="+s.path("more.nix"), "definitions.0.line=2", "definitions.0.input=")
	c.call("locate_option", "attr=users.users.bob.uid").expect("definitions.0.line=3", "priority=mkForce")
	c.call("locate_option", "attr=programs.git.userName").expect("note~locate programs.git.settings.user.name")
	s.write("more.nix", "{ lib, ... }: lib.mkMerge [\n(lib.mkIf (1 > 2) { users.users.bob.uid = 1 + 1; })\n(lib.mkIf (2 > 1) { users.users.bob.uid = 2 + 2; })\n]")
	c.call("locate_option", "attr=users.users.bob.uid").expect("definitions.0.line=", "definitions.0.candidate_lines=[2,3]")
	s.write("more.nix", "{ services.openssh.permitRootLogin = \"no\"; }")
	c.call("check", "level=dry-build").expect("status=ok", "warnings.0~defined in `"+s.path("more.nix")+"' has been renamed")
	s.add("home.nix", "programs.git.enabel = true;")
	c.call("eval_config", "attr=programs.git.enable").expect("error_detail.file="+s.path("home.nix"), "error_detail.line=9")
}

func TestRealModulesAllParse(t *testing.T) {
	inputs, s, parsed := moduleInputs(t), newNixSandbox(t), 0
	succeed(t, filepath.WalkDir(inputs, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) != ".nix" {
			return err
		}
		if _, err := parseNix(s.read(path)); err == nil {
			parsed++
		} else if s.command("nix-instantiate", "--parse", path).Run() == nil {
			t.Errorf("%s: %v", path, err)
		}
		return nil
	}))
	t.Log("parsed", parsed)
	equal(t, "more than a thousand files were parsed", parsed > 1000, true)
}
