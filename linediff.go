//go:build !core

// A unified diff with no context, for showing an edit.

package main

import (
	"fmt"
	"slices"
	"strings"
)

// Past this many changed lines, the rest is shown as replaced whole.
const maxDiffDistance = 500

type textDiff struct {
	text           string
	added, removed int
}

func lineDiff(before, after string) (diff textDiff) {
	old, next := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	var text strings.Builder
	write := func(mark string, lines []string) {
		for _, line := range lines {
			text.WriteString(mark + strings.TrimRight(line, "\r\n") + "\n")
		}
	}
	for i, j := 0, 0; i < len(old) || j < len(next); {
		if i < len(old) && j < len(next) && old[i] == next[j] {
			i, j = i+1, j+1
			continue
		}
		removed, added := nextMatch(old[i:], next[j:])
		// An empty range is named by the line before it.
		fmt.Fprintf(&text, "@@ -%d,%d +%d,%d @@\n", i+min(removed, 1), removed, j+min(added, 1), added)
		write("-", old[i:i+removed])
		write("+", next[j:j+added])
		i, j, diff.removed, diff.added = i+removed, j+added, diff.removed+removed, diff.added+added
	}
	diff.text = strings.TrimSuffix(text.String(), "\n")
	return diff
}

// nextMatch is the fewest lines to drop from each side until they agree again.
func nextMatch(old, next []string) (removed, added int) {
	for distance := 1; distance < min(len(old)+len(next), maxDiffDistance); distance++ {
		for removed := max(0, distance-len(next)+1); removed <= min(distance, len(old)-1); removed++ {
			if old[removed] == next[distance-removed] {
				return removed, distance - removed
			}
		}
	}
	return len(old), len(next)
}
