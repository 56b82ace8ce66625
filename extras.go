//go:build !core

// The one place where the extras join the core. `go build -tags core` takes
// extras_none.go instead, and with it no network code.

package main

func extras() extension {
	d := &discovery{}
	return extension{
		categories: []toolCategory{{name: "discovery", tools: d.tools()}},
		commands:   d.commands(),
	}
}
