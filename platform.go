// NixOS, Home Manager and nix-darwin differ in data, and all of it is here.

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

type mode string

const (
	modeNixOS       mode = "nixos"
	modeHomeManager mode = "home-manager"
	modeDarwin      mode = "darwin"

	systemProfile = "nix/var/nix/profiles/system"
)

type platform struct {
	mode mode

	// Finding and building a configuration.
	output    string
	closure   attrPath
	pins      []string // the first also locks activation to its flake
	flakeDirs []string
	// machineNames are what a configuration for this machine is called, best first.
	machineNames func(context.Context, *app) []string
	// identity holds options whose value says whom a configuration is for.
	identity []attrPath

	// Activating it.
	privileged    bool
	switcher      string
	boots         bool // has boot entries and dry activation
	splitsAtDots  bool // its switcher cannot name a host with a dot
	layout        func(*app) layout
	rollbackSteps func(profile string, to generation, specialisation string) [][]string

	// Judging the result.
	programDir string // the part of a closure that is on PATH
	fileTree   string // the part of a closure that is installed
	filePrefix string // and where
	managers   []unitManager
	healthNote string
}

// layout is where a platform keeps its links. booted may be "".
type layout struct{ profile, running, booted string }

var platforms = []*platform{
	{
		mode: modeNixOS, output: "nixosConfigurations", closure: attrPath{"config", "system", "build", "toplevel"},
		pins:         []string{"NIX_AGENT_FLAKE"},
		flakeDirs:    []string{"/etc/nixos", "~/nixos", "~/.config/nixos", "~/nix-config", "~/nixos-config"},
		machineNames: hostNames, identity: []attrPath{{"networking", "hostName"}},
		privileged: true, switcher: "nixos-rebuild", boots: true, layout: systemLayout,
		rollbackSteps: func(profile string, to generation, specialisation string) [][]string {
			return [][]string{
				selectGeneration("-p", profile, to),
				{filepath.Join(specialised(profile, specialisation), "bin/switch-to-configuration"), "switch"},
			}
		},
		programDir: "sw/bin", fileTree: "etc", filePrefix: "/etc/", managers: []unitManager{systemManager, userManager},
	},
	{
		mode: modeHomeManager, output: "homeConfigurations", closure: attrPath{"activationPackage"},
		pins:         []string{"NIX_AGENT_HM_FLAKE", "NIX_AGENT_FLAKE"},
		flakeDirs:    []string{"~/.config/home-manager", "~/.config/nixpkgs"},
		machineNames: homeNames, identity: []attrPath{{"home", "username"}},
		switcher: "home-manager", layout: homeLayout,
		rollbackSteps: func(profile string, to generation, specialisation string) [][]string {
			activate := []string{filepath.Join(specialised(to.Path, specialisation), "activate")}
			// Left to itself, the script would add a generation. Before 25.11 it knows no other way.
			if exists(filepath.Join(to.Path, "gen-version")) {
				activate = append(activate, "--driver-version", "1")
			}
			return [][]string{selectGeneration("--profile", profile, to), activate}
		},
		programDir: "home-path/bin", fileTree: "home-files", filePrefix: "~/", managers: []unitManager{userManager},
	},
	{
		mode: modeDarwin, output: "darwinConfigurations", closure: attrPath{"system"},
		pins:         []string{"NIX_AGENT_FLAKE"},
		flakeDirs:    []string{"/etc/nix-darwin", "~/.config/nix-darwin", "~/nix-darwin", "~/.darwin", "~/.nixpkgs", "~/nix-config"},
		machineNames: darwinNames, identity: []attrPath{{"networking", "hostName"}, {"networking", "localHostName"}},
		privileged: true, switcher: "darwin-rebuild", splitsAtDots: true, layout: systemLayout,
		rollbackSteps: func(_ string, to generation, _ string) [][]string {
			return [][]string{{"darwin-rebuild", "--switch-generation", fmt.Sprint(to.ID)}}
		},
		programDir: "sw/bin", fileTree: "etc", filePrefix: "/etc/", healthNote: "launchd health is not checked.",
	},
}

func (a *app) platformFor(m mode) (*platform, error) {
	if m == "" {
		m = a.defaultMode()
	}
	for _, p := range platforms {
		if p.mode == m {
			return p, nil
		}
	}
	return nil, fail(statusInvalidArgument, fmt.Sprintf("unknown mode %q", clipEnd(string(m), 80)),
		"Pass nixos, home-manager or darwin, or leave it out.")
}

func (a *app) defaultMode() mode {
	switch {
	case a.goos == "darwin":
		return modeDarwin
	case !exists(systemLayout(a).profile) && exists(homeLayout(a).profile):
		return modeHomeManager
	}
	return modeNixOS
}

func systemLayout(a *app) layout {
	return layout{
		profile: filepath.Join(a.root, systemProfile),
		running: filepath.Join(a.root, "run/current-system"),
		booted:  filepath.Join(a.root, "run/booted-system"),
	}
}

func homeLayout(a *app) layout {
	profiles := filepath.Join(a.stateHome, "nix/profiles")
	if !exists(profiles) {
		profiles = filepath.Join(a.root, "nix/var/nix/profiles/per-user", a.user)
	}
	return layout{
		profile: filepath.Join(profiles, "home-manager"),
		running: filepath.Join(a.stateHome, "home-manager/gcroots/current-home"),
	}
}

func selectGeneration(profileFlag, profile string, to generation) []string {
	return []string{"nix-env", profileFlag, profile, "--switch-generation", fmt.Sprint(to.ID)}
}

func hostNames(_ context.Context, a *app) []string {
	short, _, _ := strings.Cut(a.hostname, ".")
	return []string{a.hostname, short}
}

func homeNames(ctx context.Context, a *app) []string {
	hosts := hostNames(ctx, a)
	return []string{a.user + "@" + hosts[1], a.user + "@" + hosts[0], a.user}
}

// The kernel's name for a Mac follows the network; darwin-rebuild asks scutil.
func darwinNames(ctx context.Context, a *app) []string {
	if name, err := a.output(ctx, "scutil", "--get", "LocalHostName"); err == nil {
		return []string{strings.TrimSpace(name)}
	}
	return hostNames(ctx, a)
}

func (a *app) nixSystem() string {
	return strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64", "386", "i686").Replace(runtime.GOARCH) + "-" + a.goos
}
