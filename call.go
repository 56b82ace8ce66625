// A call is one use of one tool. It gathers what every envelope ends with, so
// that the layers below the tools need not pass it back up.

package main

import (
	"context"
)

type call struct {
	*app
	provenance
	progress func(message string)
	target   *target // once it is known
	rawBytes int64
}

func (a *app) newCall(progress func(string)) *call {
	if progress == nil {
		progress = func(string) {}
	}
	return &call{app: a, progress: progress}
}

// aside is a call for an auxiliary question, which the envelope and the byte
// accounting leave out.
func (c *call) aside() *call { return c.newCall(c.progress) }

// account notes a command that did the call's own work.
func (c *call) account(argv []string, printed int64) {
	c.Command, c.Cached = argv, false
	c.rawBytes += printed
}

// perform runs a command that does the call's own work.
func (c *call) perform(ctx context.Context, cmd command) (commandResult, error) {
	result, err := c.run(ctx, cmd)
	c.account(result.argv, result.bytes)
	return result, err
}
