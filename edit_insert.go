//go:build !core

// Where new text goes in a module, and how it is written.

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// insert adds a binding that the file lacks, beside its nearest relative.
func (m *module) insert(option attrPath, value func(indent string) (string, error)) error {
	set, rest := m.innerSet(m.root), option
	has := func(name string) bool {
		return set != nil && slices.ContainsFunc(set.bindings, func(b binding) bool { return b.keys[0].name == name })
	}
	switch {
	case has("outputs") && option[0] != "inputs":
		return errors.New("a flake.nix is no module; name the module's own file")
	case (has("config") || has("options")) && option[0] != "imports":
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
			if n := sharedNames(keyNames(b.keys), rest); n > 0 && (n > shared || n == shared && len(neighbour.keys) > n) {
				neighbour, shared = &set.bindings[i], n
			}
		}
		if neighbour == nil || shared < len(neighbour.keys) && shared < len(rest) {
			break
		}
		if neighbour.inherited || shared == len(rest) {
			return fmt.Errorf("line %d already has a hand in %s", m.position(neighbour.start).line, option)
		}
		set, rest = m.innerSet(neighbour.value), rest[shared:]
	}

	var last *span
	if neighbour != nil {
		last = &neighbour.span
	} else if len(set.bindings) > 0 {
		last = &set.bindings[len(set.bindings)-1].span
	}
	at, indent, onItsOwnLine := m.placeIn(set, last, neighbour != nil)
	text, err := value(indent)
	if text = rest.String() + " = " + text + ";"; err != nil {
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
func (m *module) innerSet(n *node) *node {
	var d descent
	for range maxNixNesting {
		switch {
		case n == nil || n.kind == nodeSet:
			m.noteCondition(d.conditional)
			return n
		case slices.Contains([]nodeKind{nodeParens, nodeLet, nodeWith, nodeAssert, nodeFunction}, n.kind), d.unwrap(n):
			n = n.last()
		case n.kind == nodeName:
			n = n.definedAs()
		case n.callee() == "mkMerge" && n.last().kind == nodeList:
			at := slices.IndexFunc(n.last().children, func(part *node) bool { return part.kind == nodeSet })
			if at < 0 {
				return nil
			}
			n = n.last().children[at]
		default:
			return nil
		}
	}
	return nil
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
	// Of several functions in a row, the innermost is the module.
	function := m.root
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

// isBound is true when a function, a `let` or a recursive set around n has the name.
func (n *node) isBound(name string) bool {
	for scope := n.parent; scope != nil; scope = scope.parent {
		if scope.kind == nodeFunction && slices.Contains(keyNames(scope.keys), name) || (scope.kind == nodeLet || scope.text == "rec") &&
			slices.ContainsFunc(scope.bindings, func(b binding) bool { return b.keys[0].name == name }) {
			return true
		}
	}
	return false
}

// codeIn is the text of {"__nixExpr": …} or {"__nixPath": …}.
func codeIn(object map[string]json.RawMessage) (code *string) {
	for _, marker := range []string{"__nixExpr", "__nixPath"} {
		if len(object) == 1 && json.Unmarshal(object[marker], &code) == nil {
			return code
		}
	}
	return nil
}

// literal writes JSON as Nix, for a line with this indent.
func (m *module) literal(value json.RawMessage, indent string) (string, error) {
	var text string
	var list []json.RawMessage
	var object map[string]json.RawMessage
	var parts []string
	inner := indent + m.indentStep()
	switch written := strings.TrimSpace(string(value)); {
	case len(indent) > maxValueBytes:
		return "", errors.New("the value is nested too deeply")
	case written == "true" || written == "false" || written == "null":
		return written, nil
	case json.Unmarshal(value, &text) == nil:
		if strings.Contains(text, "\x00") {
			return "", errors.New("a Nix string cannot hold a NUL")
		}
		return nixString(text), nil
	case json.Unmarshal(value, &list) == nil:
		err := each(list, func(element json.RawMessage) error {
			part, err := m.literal(element, inner)
			parts = append(parts, asOperand(part))
			return err
		})
		if line := strings.Join(slices.Concat([]string{"["}, parts, []string{"]"}), " "); len(line) <= 60 && !strings.Contains(line, "\n") {
			return line, err
		}
		return "[\n" + inner + strings.Join(parts, "\n"+inner) + "\n" + indent + "]", err
	case json.Unmarshal(value, &object) != nil:
		return nixNumberOf(written)
	case len(object) == 0:
		return "{ }", nil
	}
	if code := codeIn(object); code != nil {
		// One whole expression, with no comment behind it that would swallow our semicolon.
		parsed, err := parseNix(*code)
		if err != nil {
			return "", fmt.Errorf("the expression is not valid Nix: %w", err)
		}
		if object["__nixPath"] != nil && parsed.kind != nodePath {
			return "", fmt.Errorf("%q is no path; begin it with ./", clipEnd(*code, 80))
		}
		return (*code)[parsed.start:parsed.end], nil
	}
	err := each(slices.Sorted(maps.Keys(object)), func(name string) error {
		part, err := m.literal(object[name], inner)
		parts = append(parts, inner+attrPath{name}.String()+" = "+part+";\n")
		return err
	})
	return "{\n" + strings.Join(parts, "") + indent + "}", err
}

func nixNumberOf(written string) (string, error) {
	if !strings.ContainsAny(written, ".eE") {
		if _, err := strconv.ParseInt(strings.TrimPrefix(written, "-"), 10, 64); err != nil {
			return "", fmt.Errorf("%s does not fit a Nix integer", clipEnd(written, 40))
		}
		return written, nil
	}
	number, err := strconv.ParseFloat(written, 64)
	if written = strconv.FormatFloat(number, 'f', -1, 64); !strings.Contains(written, ".") {
		written += ".0"
	}
	return written, err
}

// asOperand brackets what would fall apart in a list or as an argument.
func asOperand(code string) string {
	whole := []nodeKind{nodeName, nodeNumber, nodeString, nodeIndented, nodePath, nodeList, nodeSet, nodeSelect, nodeParens}
	if parsed, err := parseNix(code); err == nil && slices.Contains(whole, parsed.kind) {
		return code
	}
	return "(" + code + ")"
}
