//go:build !core

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
)

func action(verb, path, rest string) json.RawMessage {
	field := map[string]string{"add": "values", "remove": "values", "set": "value", "set_attrs": "attrs"}[verb]
	return json.RawMessage(fmt.Sprintf(`{%q:{"path":%s,%q:%s}}`, verb, compactJSON(path), field, rest))
}

// inFlake is the shape of nix-darwin's template.
func inFlake(module string) string {
	return "{ outputs = _: let own = " + module + "; in { darwinConfigurations.mac = f { modules = [ ./b.nix own { inline = 1; } ]; }; }; }"
}

func nameFor(source string) string {
	if strings.HasPrefix(source, "{ outputs = _:") {
		return "flake.nix"
	}
	return "a.nix"
}

func TestEdits(t *testing.T) {
	// A result that begins with ! is part of a refusal, and "" is no change.
	for _, c := range [][5]string{
		{"{ pkgs }: { home.packages = with pkgs; [\n  git # vcs\n  # more\n]; }", "add", "home.packages", `["pkgs.fd","git","pkgs.git"]`,
			"{ pkgs }: { home.packages = with pkgs; [\n  git # vcs\n  # more\n  fd\n]; }"},
		{"{ pkgs }: { home = { packages = [ pkgs.git ]; }; }", "add", "home.packages", `["git","python3Packages.rich","7zip"]`,
			`{ pkgs }: { home = { packages = [ pkgs.git pkgs.python3Packages.rich pkgs."7zip" ]; }; }`},
		{"{ pkgs }: let fd = 1; mine = with pkgs; [ git ]; in { a.packages = lib.optionals x [ pkgs.jq ] ++ mine; }", "add", "a.packages", `["pkgs.fd"]`,
			"{ pkgs }: let fd = 1; mine = with pkgs; [ git pkgs.fd ]; in { a.packages = lib.optionals x [ pkgs.jq ] ++ mine; }"},
		{"{ pkgs }: { a.plugins = with pkgs.vimPlugins; [ b ]; }", "add", "a.plugins", `["c","pkgs.vimPlugins.b"]`, "{ pkgs }: { a.plugins = with pkgs.vimPlugins; [ b c ]; }"},
		{"{\n  a = 1;\n}\n", "add", "home.packages", `["fd"]`, "{ pkgs, ... }:\n{\n  a = 1;\n  home.packages = with pkgs; [ fd ];\n}\n"},
		{"_: { }", "add", "fonts.packages", `["fd"]`, "{ pkgs, ... }: { fonts.packages = with pkgs; [ fd ]; }"},
		{"{\n  lib,\n  ...\n}:\n{ a.packages = [ ]; }", "add", "a.packages", `["fd"]`, "{\n  pkgs,\n  lib,\n  ...\n}:\n{ a.packages = [ pkgs.fd ]; }"},
		{"args: { }", "set", "a", `{"__nixExpr":"pkgs.zsh # why"}`, "args@{ pkgs, ... }: { a = pkgs.zsh; }"},
		{`{ homebrew.casks = [ "a" ]; }`, "add", "homebrew.casks", `["${b}",-1]`, `{ homebrew.casks = [ "a" "\${b}" (-1) ]; }`},
		{"{ }", "add", "nixpkgs.config.permittedInsecurePackages", `["olm-3.2"]`, `{ nixpkgs.config.permittedInsecurePackages = [ "olm-3.2" ]; }`},
		{"{ options = { }; config = { }; }", "add", "imports", `["./a.nix"]`, "{ options = { }; config = { }; imports = [ ./a.nix ]; }"},
		{"{ pkgs }: { a.packages = [ ]; }", "add", "a.packages", `["git ]; evil = [ x"]`, "!no name"},
		{"{ pkgs, unstable }: let own = 1; in { a.packages = with pkgs; [ ]; }", "add", "a.packages", `["own","unstable.fd"]`,
			"{ pkgs, unstable }: let own = 1; in { a.packages = with pkgs; [ own unstable.fd ]; }"},
		{"{ pkgs }: { a.packages = (with pkgs.unstable; [ b ]) ++ (with pkgs; [ c ]); }", "add", "a.packages", `["d"]`,
			"{ pkgs }: { a.packages = (with pkgs.unstable; [ b ]) ++ (with pkgs; [ c d ]); }"},
		{"{ }", "add", "a.plugins", `["user/repo"]`, `{ a.plugins = [ "user/repo" ]; }`},
		{"{ imports = [ ]; }", "add", "imports", `["b.nix"]`, "!begins with ./"},
		{"let u = { g = [ ]; }; in { a = u; b = u; }", "add", "a.g", `["wheel"]`, "!used in more than one place"},
		{"{ own }: { a.packages = with pkgs-unstable; [ git own ]; }", "remove", "a.packages", `["git","own"]`, "{ own }: { a.packages = with pkgs-unstable; [ ]; }"},
		{"{ a.packages = [ ] ++ optional x pkgs.fd; }", "remove", "a.packages", `["fd"]`, "!not as an element"},
		{"{ }", "set", "a", `{"__nixPath":"a.conf"}`, "!no path"},
		{"args@{ lib }: mkMerge [ (mkIf x { }) { } ]", "set", "a", `{"__nixExpr":"pkgs.zsh"}`, "args@{ pkgs, lib }: mkMerge [ (mkIf x { }) { a = pkgs.zsh; } ]"},
		{"{ a = mkMerge [ (if x then [ 1 ] else [ ]) [ 2 ] ]; }", "add", "a", `[3]`, "{ a = mkMerge [ (if x then [ 1 ] else [ ]) [ 2 3 ] ]; }"},
		{"{ }", "set", "a", `9223372036854775808`, "!does not fit"},
		{"{ a = 1; }", "add", "a", `[1]`, "!not written as a list"},
		{"mkMerge [ (mkIf x { a = [ ]; }) (mkIf y { a = [ ]; }) ]", "add", "a", `[1]`, "!condition"},

		{"{ a.packages = with pkgs; [\n  git # vcs\n  fd\n] ++ optionals x [ pkgs.fd jq ]; }", "remove", "a.packages", `["fd","pkgs.git"]`,
			"{ a.packages = with pkgs; [\n  # vcs\n] ++ optionals x [ jq ]; }"},
		{`{ a = [ 1 "x"2 ]; }`, "remove", "a", `["x"]`, "{ a = [ 1  2 ]; }"},
		{"{ a = [ 1 ]; }", "remove", "a", `[2]`, ""},
		{"{ }", "remove", "a", `[2]`, ""},

		{"{ config = mkIf on { a = { \"b\".c = lib.mkForce 1; }; }; }", "set", "a.b.c", `-2`, "{ config = mkIf on { a = { \"b\".c = lib.mkForce (-2); }; }; }"},
		{"{\r\n\ta.b = 1; # b\r\n\tz = 1;\r\n}\r\n", "set", `a."c.d"`, `{"e":[]}`, "{\r\n\ta.b = 1; # b\r\n\ta.\"c.d\" = {\r\n\t\te = [ ];\r\n\t};\r\n\tz = 1;\r\n}\r\n"},
		{"{\n  a = {\n    b = 1;\n  };\n}", "set", "a.c.d", `"x"`, "{\n  a = {\n    b = 1;\n    c.d = \"x\";\n  };\n}"},
		{"{ options.x = 1; }", "set", "a", `true`, "{ options.x = 1; config.a = true; }"},
		{"let v = 1; in { a = v; b = v; }", "set", "a", `2`, "let v = 1; in { a = 2; b = v; }"},
		{`{ a = [22]; }`, "set", "a", `[22]`, ""},
		{"{ a.b = 1; }", "set", "a", `1`, "!set in parts"},
		{"{ inherit a; }", "set", "a", `1`, "!inherited"},
		{"{ a = f x; }", "set", "a.b", `1`, "!no plain attribute set"},
		{"{ a.${n}.b = 1; }", "set", "a.x.b", `1`, "!computed name"},
		{"if x then { a = 1; } else { a = 2; }", "set", "a", `3`, "!several places"},
		{"{ outputs = _: { }; }", "set", "a", `3`, "!no module"},
		{"{ a = 1; }", "set", "a", `{"__nixExpr":"1; b = 2"}`, "!not valid Nix"},
		{"{ a = ", "set", "a", `1`, "!cannot be parsed: line 1"},

		{`{ a."b.c" = 1; }`, "set", "a.b.c", `2`, "!quote it as the file does"},
		{`{ a = { b.c = 1; }; }`, "set_attrs", "a", `{"b.c":2}`, "!quote it as the file does"},
		{`{ casks = [ { name = "a"; greedy = true; } ]; }`, "add", "casks", `["a"]`, ""},
		{`{ casks = [ { name = "a"; greedy = true; } "b" ]; }`, "remove", "casks", `["a"]`, `{ casks = [ "b" ]; }`},

		{inFlake("{ pkgs }: { a.packages = [ pkgs.vim ]; }"), "remove", "a.packages", `["vim"]`, inFlake("{ pkgs }: { a.packages = [ ]; }")},
		{inFlake("_: { }"), "add", "a.packages", `["fd"]`, inFlake("{ pkgs, ... }: { a.packages = with pkgs; [ fd ]; }")},
		{inFlake("{ }"), "add", "a.packages", `["fd"]`, "!needs pkgs"},
		{inFlake("_: { }"), "set", "inline", `2`, strings.Replace(inFlake("_: { }"), "inline = 1", "inline = 2", 1)},
		{"{ outputs = _: { }; }", "set", "inputs.a.url", `"b"`, `{ outputs = _: { }; inputs.a.url = "b"; }`},
		{"{ outputs = _: { xConfigurations = { a = f { modules = [ { } ] ++ optionals no [ (_: { }) ]; }; }; }; }", "set", "b", `1`,
			"{ outputs = _: { xConfigurations = { a = f { modules = [ { b = 1; } ] ++ optionals no [ (_: { }) ]; }; }; }; }"},
		{"{ outputs = _: { xConfigurations.a = f { modules = [ { } ]; }; homeConfigurations.b = import ./b; }; }", "set", "x", `1`, "!just one configuration"},
		{"{ outputs = _: { xConfigurations = genAttrs hosts (_: f { modules = [ { } ]; }); }; }", "remove", "x", `[1]`, "!just one configuration"},
		{"{ outputs = _: let g = _: f { modules = [ { } ]; }; in { xConfigurations = { a = g 1; b = g 2; }; }; }", "set", "x", `1`, "!just one configuration"},
		{"{ outputs = _: { xConfigurations = import ./hosts; shell = f { modules = [ { } ]; }; }; }", "set", "x", `1`, "!just one configuration"},
		{"{ outputs = _: mkFlake { } { flake.xConfigurations.a = f { modules = [ { } ]; }; }; }", "add", "systems", `["x"]`, "!just one configuration"},
		{"{ outputs = [ ]; a = 1; }", "set", "a", `2`, "{ outputs = [ ]; a = 2; }"},

		{"{ a.b = 1; a.c = { d = 1; }; }", "set_attrs", "a", `{"b":2,"c":{"e":3},"f g":null}`, `{ a.b = 2; a.c = { d = 1; e = 3; }; a."f g" = null; }`},
		{"{\n}", "set_attrs", "a.b", `{"c":1.0}`, "{\n  a.b = {\n    c = 1.0;\n  };\n}"},
	} {
		edited, _, err := applyEdit(nameFor(c[0]), c[0], action(c[1], c[2], c[3]))
		switch what := fmt.Sprintf("%s %s in %q", c[1], c[2], c[0]); {
		case strings.HasPrefix(c[4], "!") || err != nil:
			contains(t, fmt.Sprint(what, ": ", err), ": ", strings.TrimPrefix(c[4], "!"))
			equal(t, what+" is refused", err != nil, strings.HasPrefix(c[4], "!"))
		case c[4] == "":
			equal(t, what, edited, c[0])
		default:
			equal(t, what, edited, c[4])
		}
	}
}

func TestLineDiff(t *testing.T) {
	equal(t, "diff", lineDiff("a\nb\nc\nd\n", "x\na\nB\nc\n"), textDiff{"@@ -0,0 +1,1 @@\n+x\n@@ -2,1 +3,1 @@\n-b\n+B\n@@ -4,1 +4,0 @@\n-d", 2, 2})
}

func TestEditStaysInTheRepository(t *testing.T) {
	need(t, onPath("git"), "real Nix", "nix and git on PATH")
	s := newSandbox(t)
	for _, name := range []string{"flake.nix", "real.nix", "ignored.nix", s.home + "/outside.nix"} {
		s.write(name, "{ }")
	}
	s.sh("git init -q; echo ignored.nix >.gitignore; ln -s ../outside.nix out.nix; ln -s real.nix link.nix; ln -s .git other; chmod 640 real.nix")
	c, set := s.serve("--edit"), "action="+string(action("set", "a", "1"))
	for _, name := range []string{"../outside.nix", s.home + "/outside.nix", "out.nix", "ignored.nix", ".git/config", "other/config", "absent.nix", ""} {
		c.call("edit_nix_file", "path="+name, set).expect("status=edit_refused")
	}
	c.call("edit_nix_file", "path=link.nix", set).expect("changed=true", "file="+s.path("real.nix"), "diff~+{ a = 1; }")
	c.call("edit_nix_file", "path=link.nix", set).expect("status=ok", "changed=false")
	c.call("edit_nix_file", "path=link.nix", `action={"add":{"path":"a"}}`).expect("status=invalid_action")
	equal(t, "modes", fmt.Sprint(must(os.Lstat(s.path("real.nix"))).Mode(), must(os.Lstat(s.path("link.nix"))).Mode().Type()), "-rw-r----- L---------")
}

// randomModule spells a.b.list and a.b.value in one of many ways.
func randomModule(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	list := pick("[]", "[ ]", `[ "x" ]`, `["x" "y"]`, "[\n    \"x\" # one\n\n    /* two */ \"y\"\n  ]", "[ # none\n  ]", "[\n    \"x\" ]", `[ "x" ] ++ [ "z" ]`, "shared")
	wrap := func(value string) string {
		return fmt.Sprintf(pick("%s", "%s", "(%s)", "lib.mkForce (%s)", "lib.mkIf true (%s)", "with lib; %s"), value)
	}
	list, value := wrap(list), wrap(pick("1", `"old"`, "{ }", "null"))
	body := fmt.Sprintf(pick("a.b.list = %s;\n  a.b.value = %s;", "a = {\n    \"b\" = { list = %s; value = %s; };\n  };", "a.b = lib.mkIf true {\n    list = %s; # é\n    value = %s;\n  };"), list, value)
	module := "{ lib }:\nlet shared = [ \"s\" ]; in\n" + fmt.Sprintf(pick("{\n  %s\n}", "{ config = {\n  %s\n}; }", "{ config = lib.mkIf true { %s\n}; }"), body) + pick("", "\n")
	return strings.NewReplacer("\n", pick("\n", "\r\n"), "  ", pick("  ", "\t")).Replace(module)
}

func randomValue(random *rand.Rand, depth int) any {
	text := awkwardTexts[random.IntN(len(awkwardTexts))] + []string{"", "\r", "\r\n", "$", "\\"}[random.IntN(5)]
	switch random.IntN(7 - min(depth, 2)) {
	case 0:
		return float64(random.IntN(2000) - 1000)
	case 1:
		return float64(random.IntN(200)-100) / 4
	case 2:
		return []any{nil, true, false}[random.IntN(3)]
	case 5:
		return []any{randomValue(random, depth+1), randomValue(random, depth+1)}
	case 6:
		return map[string]any{text: randomValue(random, depth+1), "if": randomValue(random, depth+1)}
	}
	return text
}

func TestRealNixJudgesEdits(t *testing.T) {
	s, random := newNixSandbox(t), rand.New(rand.NewPCG(8, 8))
	edit := func(source, verb, path string, value any) string {
		edited, _, err := applyEdit("a.nix", source, action(verb, path, string(compactJSON(value))))
		if err != nil {
			t.Fatalf("%s %s in %q: %v", verb, path, source, err)
		}
		return edited
	}
	var questions []string
	var want []any
	expect := func(source, selection string, value any) {
		name := fmt.Sprintf("case%d.nix", len(want))
		s.write(name, source)
		questions, want = append(questions, "(let m = configOf ./"+name+"; in "+selection+")"), append(want, value)
	}
	for range 300 {
		source, element, value := randomModule(random), randomValue(random, 0), randomValue(random, 0)
		added := edit(source, "add", "a.b.list", []any{element})
		equal(t, fmt.Sprintf("%q after adding and removing %v", source, element), edit(added, "remove", "a.b.list", []any{element}), source)
		expect(added, "builtins.elem (builtins.fromJSON "+nixString(string(compactJSON(element)))+") m.a.b.list", true)
		for _, path := range []string{"a.b.value", "a.b.new", `a."new.one".x`, "other"} {
			expect(edit(source, "set", path, value), "m."+path, value)
		}
		expect(edit(source, "set_attrs", "a.b", map[string]any{"more": map[string]any{"x": element}}), "m.a.b.more.x", element)
	}
	s.write("all.nix", "let configOf = file: let m = import file { lib = { mkIf = _: v: v; mkForce = v: v; }; }; in m.config or m; in [\n"+strings.Join(questions, "\n")+"]")
	var got []any
	succeed(t, json.Unmarshal([]byte(s.sh("nix-instantiate --eval --strict --json all.nix")), &got))
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("%s is %#v, not %#v, in:\n%s", questions[i], got[i], want[i], s.read(fmt.Sprintf("case%d.nix", i)))
		}
	}
}

func FuzzEdit(f *testing.F) {
	random := rand.New(rand.NewPCG(9, 9))
	for _, verb := range []string{"add", "remove", "set", "set_attrs"} {
		f.Add(randomModule(random), []byte(action(verb, "a.b.list", `["x"]`)))
		f.Add(inFlake("_: { }"), []byte(action(verb, "modules", `[[1],2]`)))
		f.Add("x: { a.packages = with pkgs; [ y ]; }", []byte(action(verb, "a.packages", `{"y":1}`)))
	}
	f.Fuzz(func(t *testing.T, source string, text []byte) {
		if edited, _, err := applyEdit(nameFor(source), source, text); err == nil {
			must(parseNix(edited))
			lineDiff(source, edited)
		}
		callsInText(string(text))
	})
}
