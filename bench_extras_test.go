//go:build !core

package main

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
)

func BenchmarkEdit(b *testing.B) {
	for _, lines := range []int{10, 20_000} {
		b.Run(fmt.Sprint(lines, "-lines"), func(b *testing.B) {
			s := newNixSandbox(b)
			var more strings.Builder
			for i := range lines {
				fmt.Fprintf(&more, "home.file.f%d = \"text %[1]d\";\n", i)
			}
			s.add("home.nix", more.String())
			server, r := s.serveBuilt("--edit"), newRace(b)
			for b.Loop() {
				r.time("nix-parse", func() { s.mustRun("nix-instantiate", "--parse", "home.nix") })
				r.time("mcp", func() {
					server.call("edit_nix_file", "path=home.nix", "action="+string(action("add", "home.packages", `["fd"]`))).expect("changed=true")
				})
				r.time("cli", func() {
					s.mustRun(builtBinary(), "edit", "home.nix", string(action("remove", "home.packages", `["fd"]`)))
				})
			}
			r.report()
		})
	}
}

// BenchmarkEvolve has a model that answers at once, and so times our own part.
func BenchmarkEvolve(b *testing.B) {
	for _, files := range []int{0, 5000} {
		b.Run(fmt.Sprint(files, "-more-files"), func(b *testing.B) {
			s, model := newNixSandbox(b), &scriptedModel{t: b}
			service := httptest.NewServer(model)
			defer service.Close()
			for i := range files {
				s.write(fmt.Sprintf("dotfiles/d%d/f%d", i/50, i), strings.Repeat("some setting\n", 80))
			}
			s.sh("git add .; git commit -qm more --allow-empty")
			s.env = append(s.env, providerSettings(service.URL)...)
			r, home := newRace(b), []string{"--mode", "home-manager", "--flake", "."}
			for b.Loop() {
				s.touchSources()
				r.time("nix-dry-run", func() { s.plainNix("build", "--dry-run", ".#homeConfigurations.alice.activationPackage") })
				model.script(`read_file {"path":"home.nix"}`, addPackage("ripgrep"), "say Add ripgrep")
				r.time("evolve", func() { s.mustRun(append([]string{builtBinary(), "evolve", "add ripgrep"}, home...)...) })
				r.time("discard", func() { s.mustRun(append([]string{builtBinary(), "discard"}, home...)...) })
			}
			r.report()
		})
	}
}

func BenchmarkRig(b *testing.B) {
	for _, riglets := range []int{2, 200} {
		b.Run(fmt.Sprint(riglets, "-riglets"), func(b *testing.B) {
			s := newRigSandbox(b)
			var names []string
			for i := range riglets {
				names = append(names, fmt.Sprint("s", i))
				s.write("riglets/"+names[i]+"/SKILL.md", "---\nname: "+names[i]+"\ndescription: A skill\n---\n")
			}
			s.write("rigup.toml", "rigs.default.riglets.self = "+string(compactJSON(names)))
			s.sh("git init -q; git add .; git commit -qm rig")
			s.mustRun(builtBinary(), "rig", "build")
			r := newRace(b)
			for b.Loop() {
				r.time("nix-build", func() { s.plainNix("build") })
				r.time("rig-build", func() { s.mustRun(builtBinary(), "rig", "build") })
			}
			r.report()
		})
	}
}
