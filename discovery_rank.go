//go:build !core

// Ranking: an exact name, then a prefix, a whole segment, a substring, and last
// the description.

package main

import (
	"cmp"
	"slices"
	"strings"
)

type closeness int

const (
	matchExact closeness = iota
	matchPrefix
	matchSegment
	matchSubstring
	matchDescription
	matchNone closeness = 10
)

type ranked struct {
	row
	closeness closeness // summed over the words
	minor     bool      // it does not switch a module on
	depth     int
}

func compareRanked(a, b ranked) int {
	switch {
	case a.closeness != b.closeness:
		return int(a.closeness - b.closeness)
	case a.minor && !b.minor:
		return 1
	case a.minor != b.minor:
		return -1
	}
	return cmp.Or(a.depth-b.depth, len(a.name)-len(b.name))
}

// search wants every word as typed. Failing that it takes their stems, and then most of them.
func (i *index) search(words []string, limit int) (best []row, total int, partial bool) {
	if best, total = i.scan(words, limit, true); total == 0 {
		best, total = i.scan(stems(words), limit, true)
	}
	// users.users.alice.shell is filed as users.users.<name>.shell.
	words = strings.Fields(strings.ReplaceAll(strings.Join(words, " "), ".", " "))
	if total == 0 && len(words) > 1 && len(words) <= maxQueryWords {
		best, total = i.scan(stems(words), limit, false)
		return best, total, total > 0
	}
	return best, total, false
}

// stems lets a phrase match however a description inflects it.
func stems(words []string) (stemmed []string) {
	for _, word := range words {
		if len(word) > 6 {
			word = strings.TrimSuffix(strings.TrimSuffix(word, "ly"), "s")
		}
		stemmed = append(stemmed, word)
	}
	return stemmed
}

func (i *index) scan(words []string, limit int, needsAll bool) (best []row, total int) {
	top := make([]ranked, 0, limit+1)
	asPath, asName := strings.Join(words, "."), strings.Join(words, "-")
	for _, r := range i.rows {
		candidate := ranked{row: r, minor: !strings.HasSuffix(r.name, ".enable")}
		missed := 0
		for _, word := range words {
			near := candidate.closenessOf(word)
			candidate.closeness += near
			if near == matchNone {
				missed++
				if needsAll {
					break
				}
			}
		}
		if missed == len(words) || needsAll && missed > 0 {
			continue
		}
		total++
		if r.name == asPath || r.name == asName {
			candidate.closeness = matchExact
		}
		if len(top) == limit && candidate.closeness > top[limit-1].closeness {
			continue
		}
		candidate.depth = strings.Count(r.name, ".")
		if len(top) < limit || compareRanked(candidate, top[len(top)-1]) < 0 {
			at := len(top)
			for at > 0 && compareRanked(candidate, top[at-1]) < 0 {
				at--
			}
			top = slices.Insert(top, at, candidate)
			top = top[:min(len(top), limit)]
		}
	}
	return mapped(top, func(r ranked) row { return r.row }), total
}

func (r *ranked) closenessOf(word string) closeness {
	at := strings.Index(r.lower, word)
	switch {
	case at < 0:
		return matchNone
	case r.name == word || at == 0 && r.lower[len(word)] == '\t':
		return matchExact
	case at == 0 || strings.HasPrefix(r.name, word):
		return matchPrefix
	case !strings.Contains(r.name, word):
		// The middle field is a version, a type or a file, which nobody searches for.
		if strings.Contains(r.lower[strings.LastIndexByte(r.lower, '\t'):], word) {
			return matchDescription
		}
		return matchNone
	case hasSegment(r.name, word), !r.minor:
		// A module's switch stands for the module: "ssh" means services.openssh.enable too.
		return matchSegment
	}
	return matchSubstring
}

func hasSegment(name, word string) bool {
	for from := 0; ; from++ {
		at := strings.Index(name[from:], word)
		if at < 0 {
			return false
		}
		from += at
		if end := from + len(word); (from == 0 || name[from-1] == '.') && (end == len(name) || name[end] == '.') {
			return true
		}
	}
}
