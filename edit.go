//go:build !core

// edit_nix_file: structured changes to a module. The file is spliced, never
// printed again, and what is ambiguous is refused.

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
)

const statusEditRefused status = "edit_refused"

const editDescription = `Change a Nix module, keeping its layout. action is one of {"add":{"path":"environment.systemPackages","values":["git"]}}, ` +
	`{"remove":{"path":…,"values":[…]}}, {"set":{"path":…,"value":JSON}}, {"set_attrs":{"path":…,"attrs":{…}}}. ` +
	`A string stays a string; for code, pass {"__nixExpr":"pkgs.zsh"}.`

type editArguments struct {
	Path   string          `arg:"path,required" help:"the file, relative to the flake"`
	Action json.RawMessage `arg:"action,required"`
	targetArguments
}

type editResult struct {
	diagnosis
	Changed bool   `json:"changed"`
	File    string `json:"file"`
	Diff    string `json:"diff,omitempty"`
	provenance
}

func editTool() tool {
	var editing sync.Mutex // or one of two calls at once would undo the other
	return newTool("edit_nix_file", editDescription, annotations{Destructive: true, Idempotent: true},
		func(ctx context.Context, c *call, arguments editArguments) (envelope, error) {
			t, err := c.findFlake(arguments.targetArguments)
			if err != nil {
				return nil, err
			}
			path, err := c.pathInRepository(ctx, t.flake, arguments.Path)
			if err != nil {
				return nil, err
			}
			editing.Lock()
			defer editing.Unlock()
			return editNixFile(path, arguments.Action, replaceFile)
		})
}

func editCommand(t tool) subcommand {
	return toolCommand(t, subcommand{
		name: "edit", operands: "PATH ACTION", summary: "Change a Nix module, keeping its layout",
		examples: []string{`nix-agent edit home.nix '{"add":{"path":"home.packages","values":["ripgrep"]}}'`},
	}, operandsAre("path", "action"))
}

func (r *editResult) print(out printer) {
	for _, line := range splitLines(r.Diff) {
		out.line("%s", out.paint(map[byte]colour{'+': green, '-': red, '@': faint}[line[0]], line))
	}
	if !r.Changed {
		out.line("No change.")
	}
}

func refuseEdit(problem, hint string) error {
	return fail(statusEditRefused, problem, "Nothing was changed. "+hint)
}

// replaceFile keeps a file's permissions.
func replaceFile(path, content string) error {
	permissions := os.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		permissions = info.Mode().Perm()
	}
	return writeWithFolders(path, []byte(content), permissions)
}

func editNixFile(path string, action json.RawMessage, write func(path, content string) error) (*editResult, error) {
	source, err := readSource(path)
	if err != nil {
		return nil, refuseEdit(err.Error(), "path names a file that exists; the option goes inside action.")
	}
	edited, note, err := applyEdit(source, action)
	if err != nil {
		return nil, err
	}
	result := changeOf(path, source, edited)
	if result.Note = note; result.Changed {
		err = write(path, edited)
	}
	return result, err
}

func changeOf(path, before, after string) *editResult {
	return &editResult{Changed: before != after, File: path, Diff: clipMiddle(plainText(lineDiff(before, after).text), maxDiffTextRunes)}
}

type editAction struct {
	Path   string                     `json:"path"`
	Values []json.RawMessage          `json:"values"`
	Value  json.RawMessage            `json:"value"`
	Attrs  map[string]json.RawMessage `json:"attrs"`
}

func applyEdit(source string, text json.RawMessage) (edited, note string, err error) {
	var actions map[string]editAction
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&actions); err != nil || len(actions) != 1 {
		return "", "", fail(statusInvalidAction, strings.TrimSuffix(fmt.Sprint("action is an object with one key: ", err), ": <nil>"), editDescription)
	}
	verb := slices.Collect(maps.Keys(actions))[0]
	action := actions[verb]
	option, err := configPath(action.Path)
	if err != nil {
		return "", "", err
	}
	m := &module{}
	if err := m.load(source); err != nil {
		return "", "", refuseEdit("the file is not valid Nix: "+err.Error(), "Mend its syntax first.")
	}
	switch {
	case verb == "add" && len(action.Values) > 0:
		err = each(action.Values, func(value json.RawMessage) error { return m.add(option, value) })
	case verb == "remove" && len(action.Values) > 0:
		err = each(action.Values, func(value json.RawMessage) error { return m.remove(option, value) })
	case verb == "set" && action.Value != nil:
		err = m.set(option, action.Value)
	case verb == "set_attrs" && action.Attrs != nil:
		err = m.setAttrs(option, action.Attrs)
	default:
		return "", "", fail(statusInvalidAction, fmt.Sprintf("%q is no action, or lacks its values, value or attrs", clipEnd(verb, 80)), editDescription)
	}
	if err != nil && !errors.As(err, new(*failure)) {
		err = refuseEdit(err.Error(), "Edit the file's text instead.")
	}
	return m.source, m.note, err
}

func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}

// module is a file while it is edited. Each splice parses it again, so a result
// is always valid syntax.
type module struct {
	nixFile
	note string
}

func (m *module) load(source string) error {
	root, err := parseNix(source)
	if err == nil {
		m.nixFile = nixFile{"", source, root}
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
			if reads[value]++; reads[value] > 1 {
				shared = n.text
			}
		}
	})
	return shared
}

// sites are the bindings of an option in this file alone, as it spells them out.
func (m *module) sites(option attrPath) ([]bindingSite, error) {
	search := &bindingSearch{option: option, visited: map[visit]bool{}, literal: true}
	search.inModules(&m.nixFile, []*node{m.root}, option)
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
	return each(keysOf(attrs), func(name string) error {
		var nested map[string]json.RawMessage
		if json.Unmarshal(attrs[name], &nested) == nil && nested != nil && codeIn(nested) == nil {
			return m.setAttrs(option.child(name), nested)
		}
		return m.set(option.child(name), attrs[name])
	})
}
