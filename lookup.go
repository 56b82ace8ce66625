// Looking an attribute path up in a configuration: how far it led, and what was
// perhaps meant.

package main

import (
	"fmt"
	"slices"
	"strings"
)

// configPath reads an attr argument, which may begin with "config.".
func configPath(attr string) (attrPath, error) {
	path, err := parseAttrPath(strings.TrimPrefix(strings.TrimSpace(attr), "config."))
	if err != nil {
		return nil, fail(statusInvalidAttr, fmt.Sprintf("%q is not an attribute path: %v", clipEnd(attr, 200), err),
			`Pass names joined by dots, quoting odd ones: fileSystems."/".device. It is never run as Nix.`)
	}
	return path, nil
}

// lookup is how far nix/query.nix got along a path.
type lookup struct {
	Path     attrPath `json:"path"`
	Missing  *miss    `json:"missing"`
	HomeMiss *miss    `json:"homeMiss"`
}

// miss says that Path[Depth] is not among Names.
type miss struct {
	Path  attrPath `json:"path"`
	Depth int      `json:"depth"`
	Names []string `json:"names"`
}

// rewriting says that an attribute was found under integrated Home Manager.
type rewriting struct {
	HMRewritten  bool   `json:"hm_rewritten,omitempty"`
	ResolvedAttr string `json:"resolved_attr,omitempty"`
}

func (l lookup) rewriting(asked attrPath) rewriting {
	if len(l.Path) == len(asked) {
		return rewriting{}
	}
	return rewriting{true, l.Path.String()}
}

func (l lookup) suggestions() []string {
	l.Missing.Path = l.Path
	near := l.Missing.suggestions()
	if l.HomeMiss != nil && l.HomeMiss.Depth-len(l.HomeMiss.Path) == l.Missing.Depth-len(l.Path) {
		near = append(near, l.HomeMiss.suggestions()...)
	}
	return near
}

func (m miss) suggestions() []string {
	// A name with dots in it was typed without its quotes.
	for end := len(m.Path); end > m.Depth+1; end-- {
		if name := strings.Join(m.Path[m.Depth:end], "."); slices.Contains(m.Names, name) {
			return []string{m.Path[:m.Depth].child(name).child(m.Path[end:]...).String()}
		}
	}
	var paths []string
	for _, name := range nearNames(m.Path[m.Depth], sortedUnion(m.Names)) {
		path := slices.Clone(m.Path)
		if path[m.Depth] != name {
			path[m.Depth] = name
			paths = append(paths, path.String())
		}
	}
	return paths
}
