//go:build !core

// Which modules of a file an edit may go into. A flake.nix can hold some in place,
// as nix-darwin's template does. They count only where its syntax proves that they
// make up its one configuration.

package main

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

var flakeAttributes = []string{"inputs", "description", "nixConfig"}

// aimAt tells a flake's own attributes from the options of its configuration.
func (m *module) aimAt(option attrPath) error {
	m.inFlake = filepath.Base(m.path) == "flake.nix" && !slices.Contains(flakeAttributes, option[0])
	if m.bodies() == nil {
		return errors.New("a flake.nix is no module, and this one does not spell out the modules of just one configuration; name the module's own file")
	}
	return nil
}

// bodies has functions first, since only they can be given pkgs.
func (m *module) bodies() []*node {
	if !m.inFlake {
		return []*node{m.root}
	}
	var functions, sets []*node
	for _, list := range listsIn(onlyConfiguration(m.root).attribute("modules"), descent{}, 0) {
		for _, body := range list.children {
			for body = cmp.Or(body.definedAs(), body); body.isTransparent(); {
				body = body.last()
			}
			switch {
			case list.conditional:
			case body.kind == nodeFunction:
				functions = append(functions, body)
			case body.kind == nodeSet:
				sets = append(sets, body)
			}
		}
	}
	return append(functions, sets...)
}

// onlyConfiguration is the argument in `darwinConfigurations.NAME = darwinSystem { … }`
// or the like. It is nil if the flake has, or may have, any other configuration.
func onlyConfiguration(flake *node) *node {
	outputs, _ := innerSet(flake.attribute("outputs"))
	if outputs == nil {
		return nil
	}
	named := slices.DeleteFunc(slices.Clone(outputs.bindings), func(b binding) bool { return !strings.HasSuffix(b.keys[0].name, "Configurations") })
	if len(named) == 1 && len(named[0].keys) == 1 {
		hosts, _ := innerSet(named[0].value)
		if hosts == nil {
			return nil
		}
		named = hosts.bindings
	}
	if len(named) != 1 || named[0].inherited || named[0].value.kind != nodeCall {
		return nil
	}
	return named[0].value.last()
}

// attribute is the value of `name = …;` in the set that n stands for, or nil.
func (n *node) attribute(name string) *node {
	if set, _ := innerSet(n); set != nil {
		if b := find(set.bindings, func(b binding) bool { return !b.inherited && slices.Equal(keyNames(b.keys), attrPath{name}) }); b != nil {
			return b.value
		}
	}
	return nil
}
