// What we know of each agent harness, in one table.

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

type harness struct {
	name string
	// home is its folder, under the user's unless homeVariable names another.
	home, homeVariable string
}

var harnesses = []harness{
	{name: "claude", home: ".claude", homeVariable: "CLAUDE_CONFIG_DIR"},
	{name: "codex", home: ".codex", homeVariable: "CODEX_HOME"},
	{name: "copilot", home: ".copilot"},
	{name: "cursor", home: ".cursor"},
	{name: "opencode", home: ".config/opencode"},
	{name: "pi", home: ".pi/agent"},
}

func harnessNames() (names []string) {
	for _, h := range harnesses {
		names = append(names, h.name)
	}
	return names
}

func findHarness(name string) (harness, error) {
	names := harnessNames()
	if at := slices.Index(names, name); at >= 0 {
		return harnesses[at], nil
	}
	return harness{}, usageError(fmt.Sprintf("unknown harness %q; use one of %s.%s", name, strings.Join(names, ", "), didYouMean(name, names)))
}

func (a *app) skillsDir(h harness) string {
	if name, inConfig := strings.CutPrefix(h.home, ".config/"); inConfig {
		return filepath.Join(a.configHome, name, "skills")
	}
	return filepath.Join(a.env.directory(h.homeVariable, a.home, h.home), "skills")
}
