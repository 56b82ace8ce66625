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
	} else if err == nil && info.Mode().IsRegular() && info.Size() <= maxNixFileBytes {
		source, _ := os.ReadFile(path)
		if root, err := parseNix(string(source)); err == nil {
			f[path] = &nixFile{path, string(source), root}
		}
	}
	return f[path]
}

func (f *nixFile) position(offset int) position {
	line, column := lineAndColumn(f.source, offset)
	return position{f.path, line, column}
}

func eachNixFile(dir string, visit func(path, content string)) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && path != dir && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if entry.Type().IsRegular() && filepath.Ext(path) == ".nix" {
			content, _ := os.ReadFile(path)
			visit(path, string(content))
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
func keyNames(keys []attrKey) (names attrPath) {
	for _, key := range keys {
		names = append(names, key.name)
	}
	return names
}

// definedAs is the value of a name that a `let` or a recursive set binds.
func (n *node) definedAs() *node {
	for scope := n.parent; scope != nil && n.kind == nodeName; scope = scope.parent {
		if scope.kind == nodeFunction && slices.ContainsFunc(scope.keys, func(k attrKey) bool { return k.name == n.text }) {
			return nil
		}
		for _, b := range scope.bindings {
			if (scope.kind == nodeLet || scope.text == "rec") && b.keys[0].name == n.text {
				if b.inherited || len(b.keys) > 1 {
					return nil
				}
				return b.value
			}
		}
	}
	return nil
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
