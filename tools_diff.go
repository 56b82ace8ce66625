// diff: what a switch would change.

package main

import (
	"cmp"
	"context"
	"strings"
)

const maxDiffTextRunes = 3000

func diffTool() tool {
	return newTool("diff",
		"Build, then compare with the running system: packages, files, size and need for a reboot. "+
			"Show the user the result, then switch unless asked only to preview.",
		readsOnly, diff)
}

type diffResult struct {
	diagnosis
	closureChanges
	rebootNeed
	StorePath      string `json:"store_path"`
	CurrentClosure string `json:"current_closure,omitempty"`
	Diff           string `json:"diff,omitempty"`
	provenance
}

func diff(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	t, err := c.resolve(ctx, arguments)
	if err != nil {
		return nil, err
	}
	built, err := c.buildClosure(ctx, t)
	if err != nil {
		return nil, err
	}
	links := t.layout(c.app)
	current := cmp.Or(realPath(links.running), realPath(links.profile))
	next := keepingSpecialisation(built.path, readMachine(links).specialisation)
	result := &diffResult{StorePath: built.path, CurrentClosure: current, rebootNeed: rebootNeedOf(links, next)}
	if current == "" {
		result.Note = "Nothing has been activated here yet, so everything is new."
	}

	c.progress("comparing closures")
	text := make(chan string, 1)
	go func() { text <- c.diffText(ctx, current, next) }()
	result.closureChanges, err = c.compareClosures(ctx, t.platform, current, next)
	result.Diff = <-text
	return result, err
}

// diffText is for people; nothing is parsed from it.
func (c *call) diffText(ctx context.Context, old, next string) string {
	if old == "" || old == next {
		return ""
	}
	for _, argv := range [][]string{{"nvd", "diff", old, next}, nixArgv("store", "diff-closures", old, next)} {
		if !c.installed(argv[0]) {
			continue
		}
		if result, err := c.perform(ctx, command{argv: argv}); err == nil && result.ok() {
			return clipMiddle(strings.TrimSpace(plainText(result.stdout)), maxDiffTextRunes)
		}
	}
	return ""
}
