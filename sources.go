// The one source-path mapper. Nix names a file by a store copy, a flake URL or
// a real path, by version; a file of the user's comes out as the one to edit.

package main

import (
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	sourceCopy  = regexp.MustCompile(`(?:/[^/\s'"` + "`" + `]+)+?/(?:[0-9a-z]{32}-)+source\b`)
	sourceByURL = regexp.MustCompile(`«([a-z+]+:[^»]+)»`)
)

// place is a file as an envelope shows it.
type place struct {
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
	Input string `json:"input,omitempty"` // the flake input that it belongs to
	own   bool
}

type sourceMap struct {
	flake         flakeRef
	configuration attrPath
	inputs        []lockedInput
	files         nixFiles
}

func (a *app) newSourceMap(t *target) *sourceMap {
	return &sourceMap{t.flake, attrPath{t.output, t.host}, readLock(t.flake).inputs(a.storeDir), nixFiles{}}
}

func (m *sourceMap) place(printed string) place {
	// The module system appends how a module was reached.
	file, _, _ := strings.Cut(printed, ", via option ")
	if before, _, found := strings.Cut(file, ".nix#"); found {
		file = before + ".nix"
	}
	p := place{File: file}
	if match := sourceByURL.FindStringSubmatch(file); match != nil {
		address, _ := url.PathUnescape(match[1])
		if input := find(m.inputs, func(i lockedInput) bool {
			return strings.Contains(address, i.narHash) || i.rev != "" && strings.Contains(address, i.rev)
		}); input != nil {
			p = place{File: strings.Replace(file, match[0], input.storePath, 1), Input: input.name}
		}
	} else if root := sourceCopy.FindString(file); root != "" && strings.HasPrefix(file, root) {
		if input := find(m.inputs, func(i lockedInput) bool { return i.storePath == root }); input != nil {
			p.Input = input.name
		} else if m.isOwnCopy(root, file[len(root):]) {
			p = place{File: m.flake.root + file[len(root):], own: true}
		}
	} else {
		p.own = m.flake.root != "" && within(m.flake.root, file)
	}
	if filepath.IsAbs(p.File) && !strings.HasSuffix(p.File, ".nix") && exists(p.File+"/default.nix") {
		p.File += "/default.nix"
	}
	return p
}

// isOwnCopy knows the user's flake by its flake.nix. With lazy trees the copy
// is not on disk, and all that is left to go by is the file's name.
func (m *sourceMap) isOwnCopy(root, name string) bool {
	if !m.flake.isWorkingTree() || m.flake.root == "" {
		return false
	}
	if !exists(root) {
		return exists(m.flake.root + name)
	}
	flakeFile := m.flake.dir[len(m.flake.root):] + "/flake.nix"
	copied, copyErr := readSource(root + flakeFile)
	own, ownErr := readSource(m.flake.root + flakeFile)
	return copyErr == nil && ownErr == nil && copied == own
}

var printedPath = regexp.MustCompile(`(` + sourceCopy.String() + `|` + sourceByURL.String() + `)[^\s'"` + "`" + `:,]*`)

// rewrite names the files in a message as place does.
func (m *sourceMap) rewrite(text string) string {
	if !strings.Contains(text, "-source") && !strings.Contains(text, "«") {
		return text
	}
	return printedPath.ReplaceAllStringFunc(text, func(path string) string { return m.place(path).File })
}

// definitionSites finds an option's bindings in the file that Nix named for it.
// A module written inside flake.nix may have no name at all.
func (m *sourceMap) definitionSites(p place, option attrPath) *bindingSearch {
	if strings.Contains(p.File, "<unknown-file>") || strings.HasPrefix(p.File, ":anon-") {
		p.File = below(m.flake.dir, "flake.nix")
	}
	search := m.files.findBindings(p.File, option, m.configuration)
	if p.lendsItsName() && len(option) > 3 {
		for _, file := range m.ownFilesWith("sharedModules") {
			search.inModules(file, file.moduleLists(m.configuration, "sharedModules"), option[3:])
		}
	}
	return search
}

// lendsItsName is true of the file of Home Manager's that imports sharedModules.
// Nix takes a module written inside that list for a part of it.
func (p place) lendsItsName() bool { return !p.own && strings.HasSuffix(p.File, "/nixos/common.nix") }

// ownFilesWith parses those of the user's Nix files that hold text.
func (m *sourceMap) ownFilesWith(text string) (files []*nixFile) {
	if !m.flake.isWorkingTree() || text == "" {
		return nil
	}
	eachNixFile(m.flake.dir, func(path, content string) {
		if strings.Contains(content, text) && m.files.open(path) != nil {
			files = append(files, m.files.open(path))
		}
	})
	return files
}

// at is the place of a position, which an import may have moved to another file.
func (m *sourceMap) at(pos position) place {
	p := m.place(pos.file)
	p.Line = pos.line
	return p
}

func ownFirst(a, b place) int {
	switch {
	case a.own == b.own:
		return 0
	case a.own:
		return -1
	}
	return 1
}
