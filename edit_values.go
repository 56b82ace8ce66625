//go:build !core

// JSON values written as Nix. A string stays a string; code has to say that it is code.

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// literal writes JSON as Nix, for a line with this indent.
func (m *module) literal(value json.RawMessage, indent string) (string, error) {
	var text string
	var list []json.RawMessage
	var object map[string]json.RawMessage
	var parts []string
	inner := indent + m.indentStep()
	switch written := strings.TrimSpace(string(value)); {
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
	err := each(keysOf(object), func(name string) error {
		part, err := m.literal(object[name], inner)
		parts = append(parts, inner+attrPath{name}.String()+" = "+part+";\n")
		return err
	})
	return "{\n" + strings.Join(parts, "") + indent + "}", err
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
