//go:build !core

// Where new text goes in a module, and the pkgs argument that it may need.

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// insert adds a binding that the file lacks, beside its nearest relative.
func (m *module) insert(option attrPath, value func(indent string) (string, error)) error {
	open := func(n *node) *node {
		set, conditional := innerSet(n)
		m.noteCondition(conditional)
		return set
	}
	var set *node
	if bodies := m.bodies(); bodies != nil {
		set = open(bodies[0])
	}
	rest := option
	if (set.binds("config") || set.binds("options")) && option[0] != "imports" {
		rest = append(attrPath{"config"}, option...)
	}
	var neighbour *binding
	for {
		if set == nil {
			return fmt.Errorf("there is no plain attribute set to put %s in", option)
		}
		shared := 0
		neighbour = nil
		for i, b := range set.bindings {
			written := keyNames(b.keys)
			if len(written) != len(rest) && strings.Join(written, ".") == strings.Join(rest, ".") {
				return fmt.Errorf("line %d has %s, which Nix does not take for %s; quote it as the file does", m.position(b.start).line, written, rest)
			}
			if n := sharedNames(written, rest); n > 0 && (n > shared || n == shared && len(neighbour.keys) > n) {
				neighbour, shared = &set.bindings[i], n
			}
		}
		if neighbour == nil || shared < len(neighbour.keys) && shared < len(rest) {
			break
		}
		if neighbour.inherited || shared == len(rest) {
			return fmt.Errorf("line %d already has a hand in %s", m.position(neighbour.start).line, option)
		}
		set, rest = open(neighbour.value), rest[shared:]
	}

	var last *span
	if neighbour != nil {
		last = &neighbour.span
	} else if len(set.bindings) > 0 {
		last = &set.bindings[len(set.bindings)-1].span
	}
	at, indent, onItsOwnLine := m.placeIn(set, last, neighbour != nil)
	text, err := value(indent)
	text = rest.String() + " = " + text + ";"
	if err != nil {
		return err
	}
	if onItsOwnLine {
		return m.splice(span{at, at}, indent+text+"\n")
	}
	if m.source[at] == '}' {
		text += " "
	}
	return m.splice(span{at, at}, " "+text)
}

func sharedNames(a, b attrPath) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// innerSet is the one set literal that a value stands for, or nil.
func innerSet(n *node) (set *node, conditional bool) {
	var d descent
	for range maxNixNesting {
		switch {
		case n == nil || n.kind == nodeSet:
			return n, d.conditional
		case n.isTransparent(), n.kind == nodeFunction, d.unwrap(n):
			n = n.last()
		case n.kind == nodeName:
			n = n.definedAs()
		case n.callee() == "mkMerge" && n.last().kind == nodeList:
			at := slices.IndexFunc(n.last().children, func(part *node) bool { return part.kind == nodeSet })
			if at < 0 {
				return nil, false
			}
			n = n.last().children[at]
		default:
			return nil, false
		}
	}
	return nil, false
}

func (n *node) binds(name string) bool {
	return n != nil && slices.ContainsFunc(n.bindings, func(b binding) bool { return b.keys[0].name == name })
}

// placeIn finds room in a set or list: behind the line of sibling if asked, else
// at the end. Where items do not have lines of their own, it is right behind sibling.
func (m *module) placeIn(container *node, sibling *span, behindSibling bool) (at int, indent string, onItsOwnLine bool) {
	closing := container.end - 1
	indent = m.indentAt(closing) + m.indentStep()
	if sibling != nil && m.startsLine(sibling.start) {
		indent = m.indentAt(sibling.start)
		rest, _, hasEnd := strings.Cut(m.source[sibling.end:], "\n")
		if trailing := strings.TrimSpace(rest); behindSibling && hasEnd && (trailing == "" || trailing[0] == '#') {
			return sibling.end + len(rest) + 1, indent, true
		}
	}
	switch {
	case m.startsLine(closing):
		return m.lineStart(closing), indent, true
	case sibling != nil:
		return sibling.end, m.indentAt(sibling.start), false
	}
	return container.start + strings.IndexAny(m.source[container.start:], "[{") + 1, m.indentAt(closing), false
}

func (m *module) lineStart(offset int) int { return strings.LastIndexByte(m.source[:offset], '\n') + 1 }

func (m *module) indentAt(offset int) string {
	line := m.source[m.lineStart(offset):]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

func (m *module) startsLine(offset int) bool {
	return m.lineStart(offset)+len(m.indentAt(offset)) == offset
}

func (m *module) indentStep() string {
	if strings.Contains(m.source, "\n\t") {
		return "\t"
	}
	return "  "
}

// bindPkgs gives the module its pkgs argument, if new text needs one.
func (m *module) bindPkgs(added span) error {
	needed := false
	m.root.walk(func(n *node) {
		needed = needed || n.kind == nodeName && n.text == "pkgs" && added.start <= n.start && n.end <= added.end && !n.isBound("pkgs")
	})
	if !needed {
		return nil
	}
	function := m.root
	if m.inFlake {
		around := find(m.bodies(), func(body *node) bool {
			return body.kind == nodeFunction && body.start < added.start && added.end < body.end
		})
		if around == nil {
			return errors.New("the change needs pkgs, and is in no module with arguments")
		}
		function = *around
	}
	// Of several functions in a row, the innermost is the module.
	for function.kind == nodeFunction && function.last().kind == nodeFunction {
		function = function.last()
	}
	if function.kind != nodeFunction {
		return m.splice(span{function.start, function.start}, "{ pkgs, ... }:\n")
	}
	lex := lexer{source: m.source}
	first := lex.tokenAt(function.start)
	switch second := lex.tokenAt(first.end); {
	case second.text == ":" && first.text == "_":
		return m.splice(span{first.start, first.end}, "{ pkgs, ... }")
	case second.text == ":":
		return m.splice(span{first.end, first.end}, "@{ pkgs, ... }")
	case second.text == "@":
		first = lex.tokenAt(second.end)
	}
	next := lex.tokenAt(first.end)
	if m.startsLine(next.start) && next.text != "}" {
		return m.splice(span{next.start, next.start}, "pkgs,\n"+m.indentAt(next.start))
	}
	return m.splice(span{next.start, next.start}, "pkgs, ")
}
