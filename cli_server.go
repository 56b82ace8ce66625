// The command with no name: the server, and which tools it offers.

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// extension is what the extras add.
type extension struct {
	categories []toolCategory
	commands   []subcommand
}

type toolCategory struct {
	name      string
	byDefault bool
	tools     []tool
}

func toolCategories() []toolCategory {
	return append([]toolCategory{{"core", true, coreTools()}}, extras().categories...)
}

func serverCommand() subcommand {
	command := subcommand{
		summary: "Inspect, build, diff, activate and roll back a NixOS, Home Manager or nix-darwin machine.\n" +
			"With no command, it is an MCP server on stdin and stdout.",
		examples: []string{
			"nix-agent diff", "nix-agent switch --rollback-on-degraded", "nix-agent locate services.openssh.enable",
			"nix-agent --exclude switch,generations,check",
		},
		run: serve,
	}
	for _, category := range toolCategories() {
		on, off := flagSpec{name: category.name}, flagSpec{name: "no-" + category.name}
		if names := strings.Join(toolNames(category.tools), ", "); category.byDefault {
			off.help = "hide " + names
		} else {
			on.help = "also serve " + names
		}
		command.flags = append(command.flags, on, off)
	}
	command.flags = append(command.flags,
		flagSpec{"include", "TOOLS", "also serve these tools, as a,b"}, flagSpec{"exclude", "TOOLS", "hide these tools, as a,b"},
		flagSpec{"version", "", "print the version"})
	return command
}

func serve(ctx context.Context, a *app, line commandLine) (exitCode, error) {
	if line.has("version") {
		fmt.Fprintln(a.stdout, "nix-agent", version)
		return exitOK, nil
	}
	tools, err := servedTools(line)
	if err != nil {
		return exitUsage, err
	}
	if isTerminal(a.stdin) {
		fmt.Fprintln(a.stderr, "nix-agent is waiting for an MCP host on stdin. Press Ctrl-D to leave, and see nix-agent --help for its commands.")
	}
	a.serveMCP(ctx, tools)
	return exitOK, nil
}

// servedTools lets a tool's own name outrank its category, and hiding outrank serving.
func servedTools(line commandLine) (served []tool, err error) {
	listed := func(flag string) []string {
		return strings.FieldsFunc(line.flags[flag], func(r rune) bool { return r == ',' || r == ' ' })
	}
	var names []string
	for _, category := range toolCategories() {
		isOn := (category.byDefault || line.has(category.name)) && !line.has("no-"+category.name)
		for _, t := range category.tools {
			names = append(names, t.name)
			if (isOn || slices.Contains(listed("include"), t.name)) && !slices.Contains(listed("exclude"), t.name) {
				served = append(served, t)
			}
		}
	}
	for _, name := range append(listed("include"), listed("exclude")...) {
		if !slices.Contains(names, name) {
			return nil, notOneOf("tool", name, names)
		}
	}
	return served, nil
}
