// Nix files on disk, and what their syntax says without an evaluation.

package main

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

type nixFile struct {
	path, source string
	root         *node
}

// nixFiles parses each file once. A file that cannot be parsed is nil.
type nixFiles map[string]*nixFile

func (f nixFiles) open(path string) *nixFile {
	if file, seen := f[path]; seen {
		return file
	}
	f[path] = nil
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		f[path] = f.open(filepath.Join(path, "default.nix"))
	} else if source, err := readSource(path); err == nil {
		if root, err := parseNix(source); err == nil {
			f[path] = &nixFile{path, source, root}
		}
	}
	return f[path]
}

func (f *nixFile) position(offset int) position {
	line, column := lineAndColumn(f.source, offset)
	return position{f.path, line, column}
}

// sourceLines are numbered as Nix numbers them, whatever ends them.
func sourceLines(path string) []string {
	source, _ := readSource(path)
	return splitLines(lineEnds.Replace(plainText(source)))
}

func eachNixFile(dir string, visit func(path, content string)) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && path != dir && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if entry.Type().IsRegular() && filepath.Ext(path) == ".nix" {
			content, _ := readSource(path)
			visit(path, content)
		}
		return nil
	})
}

// callee is the name of the function in a call such as `lib.mkIf a b`, or "".
func (n *node) callee() string {
	if n.kind != nodeCall {
		return ""
	}
	function := n.children[0]
	if function.kind == nodeSelect {
		return function.keys[len(function.keys)-1].name
	}
	return function.text
}

// keyNames has "" for a computed key.
func keyNames(keys []attrKey) attrPath {
	return mapped(keys, func(key attrKey) string { return key.name })
}

// binderOf is the nearest function, `let` or recursive set around n that has a
// name. Only a function has no binding for it.
func (n *node) binderOf(name string) (scope *node, bound *binding) {
	for scope = n.parent; scope != nil; scope = scope.parent {
		switch {
		case scope.kind == nodeFunction && slices.ContainsFunc(scope.keys, func(k attrKey) bool { return k.name == name }):
			return scope, nil
		case scope.kind == nodeLet || scope.text == "rec":
			if bound = find(scope.bindings, func(b binding) bool { return b.keys[0].name == name }); bound != nil {
				return scope, bound
			}
		}
	}
	return nil, nil
}

// definedAs is the value of a name that a `let` or a recursive set binds whole.
func (n *node) definedAs() *node {
	if n.kind == nodeName {
		if _, bound := n.binderOf(n.text); bound != nil && !bound.inherited && len(bound.keys) == 1 {
			return bound.value
		}
	}
	return nil
}

// isTransparent is true of syntax whose value is that of its last child.
func (n *node) isTransparent() bool {
	return n.kind == nodeParens || n.kind == nodeLet || n.kind == nodeWith || n.kind == nodeAssert
}

// literalEquals compares syntax with a value, as far as no evaluation is needed.
func literalEquals(n *node, value json.RawMessage) (same, known bool) {
	var elements []json.RawMessage
	switch {
	case n == nil || value == nil || strings.HasPrefix(string(value), `"<`):
		return false, false
	case n.kind == nodeString && n.children == nil:
		var text string
		return json.Unmarshal(value, &text) == nil && text == n.text, true
	case n.kind == nodeName && slices.Contains([]string{"true", "false", "null"}, n.text):
		return n.text == string(value), true
	case n.kind == nodeNumber:
		written, _ := strconv.ParseFloat(n.text, 64)
		given, err := strconv.ParseFloat(string(value), 64)
		return err == nil && written == given, true
	case n.kind != nodeList || json.Unmarshal(value, &elements) != nil:
		return false, false
	case len(elements) != len(n.children):
		return false, true
	}
	known = true
	for i, element := range elements {
		elementSame, elementKnown := literalEquals(n.children[i], element)
		if elementKnown && !elementSame {
			return false, true
		}
		known = known && elementKnown
	}
	return known, known
}
