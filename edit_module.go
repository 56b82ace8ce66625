//go:build !core

// A module while it is edited: finding an option's bindings, and setting them.

package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// module is a file while it is edited. Each splice parses it again, so a result
// is always valid syntax.
type module struct {
	nixFile
	note    string
	inFlake bool // the option belongs in a module that a flake.nix holds
}

func (m *module) load(source string) error {
	root, err := parseNix(source)
	if err == nil {
		m.nixFile = nixFile{m.path, source, root}
	}
	return err
}

func (m *module) splice(at span, text string) error {
	if name := m.sharedAround(at); name != "" {
		return fmt.Errorf("the change would be inside %s, which is used in more than one place", name)
	}
	if strings.Contains(m.source, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if err := m.load(m.source[:at.start] + text + m.source[at.end:]); err != nil {
		return fmt.Errorf("the result would not be valid Nix: %w", err)
	}
	return m.bindPkgs(span{at.start, at.start + len(text)})
}

// sharedAround is a `let` name whose value holds a span, and which is read twice.
func (m *module) sharedAround(at span) (shared string) {
	reads := map[*node]int{}
	m.root.walk(func(n *node) {
		if value := n.definedAs(); value != nil && value.start < at.start && at.end < value.end {
			reads[value]++
			if reads[value] > 1 {
				shared = n.text
			}
		}
	})
	return shared
}

// sites are the bindings of an option in this file alone, as it spells them out.
func (m *module) sites(option attrPath) ([]bindingSite, error) {
	search := &bindingSearch{option: option, visited: map[visit]bool{}, literal: true}
	search.inModules(&m.nixFile, m.bodies(), option)
	if at := slices.IndexFunc(search.sites, func(site bindingSite) bool { return site.computed }); at >= 0 {
		return nil, fmt.Errorf("a computed name on line %d may be %s", search.sites[at].line(), option)
	}
	return search.sites, nil
}

func (m *module) set(option attrPath, value json.RawMessage) error {
	sites, err := m.sites(option)
	switch {
	case err != nil:
		return err
	case len(sites) == 0:
		return m.insert(option, func(indent string) (string, error) { return m.literal(value, indent) })
	case len(sites) > 1:
		return fmt.Errorf("%s is set in several places: lines %v", option, mapped(sites, bindingSite.line))
	case sites[0].value == nil:
		return fmt.Errorf("%s is inherited or set in parts, from line %d; set_attrs changes parts", option, sites[0].line())
	}
	old := sites[0].value
	if same, known := literalEquals(old, value); same && known && old.kind != nodeNumber {
		return nil
	}
	m.noteCondition(sites[0].conditional)
	text, err := m.literal(value, m.indentAt(old.start))
	if err != nil {
		return err
	}
	if old.parent.kind == nodeCall {
		text = asOperand(text)
	}
	return m.splice(old.span, text)
}

func (m *module) noteCondition(conditional bool) {
	if conditional {
		m.note = "The change is under a condition, such as mkIf, and holds only when that does."
	}
}

func (m *module) setAttrs(option attrPath, attrs map[string]json.RawMessage) error {
	if sites, err := m.sites(option); err != nil || len(sites) == 0 {
		return m.set(option, compactJSON(attrs))
	}
	if len(attrs) > maxEditValues {
		return errTooManyValues
	}
	return each(keysOf(attrs), func(name string) error {
		var nested map[string]json.RawMessage
		if json.Unmarshal(attrs[name], &nested) == nil && nested != nil && codeIn(nested) == nil {
			return m.setAttrs(option.child(name), nested)
		}
		return m.set(option.child(name), attrs[name])
	})
}
