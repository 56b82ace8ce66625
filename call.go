// A call is one use of one tool. It gathers what every envelope ends with, so
// that the layers below the tools need not pass it back up.

package main

import (
	"context"
	"time"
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

func newUsageEvent(tool string, raw rawArguments, started, ended time.Time) usageEvent {
	text := func(name string) (value string) {
		decodeArgument(raw[name], &value)
		return clipEnd(value, maxAttrBytes)
	}
	event := usageEvent{
		Time: started.UTC().Format("2006-01-02T15:04:05.000Z"), Tool: tool,
		DurationMS: float64(ended.Sub(started).Microseconds()) / 1000,
		Mode:       text("mode"), FlakeURI: text("flake_uri"), Level: text("level"), Action: text("action"),
	}
	var attr oneOrMany
	if decodeArgument(raw["attr"], &attr); attr.many {
		event.Attr = compactJSON(loggedBatch{len(attr.values), fitting(attr.values, 4096)})
	} else if len(attr.values) == 1 {
		event.Attr = compactJSON(text("attr"))
	}
	return event
}

func (e usageEvent) ended(c *call, result envelope, textBytes int, err error) usageEvent {
	e.ResolvedTarget = c.ResolvedTarget
	if err != nil {
		e.Error = err.Error()
		return e
	}
	e.Status = result.head().Status
	if !e.Status.isEarlyExit() && (c.Command != nil || c.rawBytes > 0) {
		returned := int64(textBytes)
		saved := c.rawBytes - returned
		e.RawBytes, e.ReturnedBytes, e.BytesSaved = &c.rawBytes, &returned, &saved
	}
	return e
}
