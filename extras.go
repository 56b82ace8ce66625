//go:build !core

// The one place where the extras join the core. `go build -tags core` takes
// extras_none.go instead, and with it no network code.

package main

import "slices"

func extras() extension {
	d, edit := &discovery{}, editTool()
	return extension{
		categories: []toolCategory{{name: "discovery", tools: d.tools()}, {name: "edit", tools: []tool{edit}}},
		commands:   slices.Concat(d.commands(), []subcommand{editCommand(edit)}, d.evolveCommands(), []subcommand{rigCommand()}),
	}
}
