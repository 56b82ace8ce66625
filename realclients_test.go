// The real-clients tier, and the demo: the built binary, driven from outside.

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestRealClients(t *testing.T) {
	need(t, onPath("node") && exists("testdata/clients/node_modules"), "real clients", "node, and `npm ci` in testdata/clients")
	for _, flavour := range []string{"sdk", "client"} {
		t.Run(flavour, func(t *testing.T) {
			s := newNixSandbox(t)
			s.env = s.env.with("NIX_AGENT_HM_FLAKE", s.flake)
			equal(t, "the client", s.sh(shellLine("node", must(filepath.Abs("testdata/clients/drive.js")), flavour, builtBinary())), "all seven tools answered")
		})
	}
}

func runDemo(t *testing.T, settings ...string) string {
	demo := exec.Command("examples/demo")
	demo.Env = append(append(os.Environ(), "DEMO_SERVER="+builtBinary()), settings...)
	output, err := demo.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	contains(t, string(output), `"line":4`, "attribute 'ripgrap' missing", `"added":[{"name":"ripgrep"`, `"removed":[{"name":"ripgrep"`)
	return string(output)
}

func TestDemoReplays(t *testing.T) {
	contains(t, runDemo(t, "DEMO_REPLAY=1"), "recorded replies")
}

func TestRealNixDemo(t *testing.T) {
	need(t, onPath("nix"), "real Nix", "nix and git on PATH")
	if strings.Contains(runDemo(t), "recorded replies") {
		t.Error("the demo replayed although there is a Nix")
	}
}
