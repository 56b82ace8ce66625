//go:build !core

// The documentation of functions: for lib, the comment above the definition;
// for builtins, what Nix itself carries.

package main

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
)

func (d *discovery) describeFunction(ctx context.Context, c *call, s subject, name string) (*infoResult, error) {
	index, err := d.indexOf(ctx, c, s)
	if err != nil {
		return nil, err
	}
	// lib.splitString is filed as lib.strings.splitString.
	var names []string
	short := "." + strings.TrimPrefix(strings.TrimPrefix(name, "pkgs."), "lib.")
	var found, where string
	for _, r := range index.rows {
		full, detail, description := r.fields()
		names = append(names, full[strings.LastIndex(full, ".")+1:])
		if full == name || full == "lib"+short || found == "" && strings.HasSuffix(full, short) && (description != "" || !strings.HasPrefix(full, "builtins.")) {
			found, where = full, detail
		}
	}
	if found == "" {
		return nil, notFound(kindFunction, name, slices.Compact(nearNames(name[strings.LastIndex(name, ".")+1:], names)))
	}
	result := &infoResult{Name: found, Declaration: c.newSourceMap(s.target).at(parsePosition(where))}
	if where != "" && !exists(result.Declaration.File) {
		// A garbage collection took lib; evaluating it brings it back.
		apart := *s.target
		apart.resident, s.target = nil, &apart
		if _, err := askAbout[json.RawMessage](ctx, c.aside(), s, query{Kind: "outline"}); err != nil {
			return nil, err
		}
	}
	if result.Description = (docComments{}).above(result.Declaration); result.Description == "" {
		result.Description = c.builtinDocs(ctx)[found[strings.LastIndex(found, ".")+1:]]
	}
	return result, nil
}

func parsePosition(text string) position {
	at := max(0, strings.LastIndex(text, ":"))
	return positionOf([]string{text, text[:at], strings.TrimPrefix(text[at:], ":"), "0"})
}

// docComments holds the lines of each file that was read.
type docComments map[string][]string

func (files docComments) above(p place) string {
	if _, read := files[p.File]; !read {
		content, _ := os.ReadFile(p.File)
		files[p.File] = splitLines(strings.ReplaceAll(string(content), "\r\n", "\n"))
	}
	lines := files[p.File][:max(0, min(p.Line-1, len(files[p.File])))]
	isBlock := len(lines) > 0 && strings.HasSuffix(strings.TrimSpace(lines[len(lines)-1]), "*/")
	var comment []string
	for _, line := range slices.Backward(lines) {
		line = strings.TrimSpace(line)
		if !isBlock && !strings.HasPrefix(line, "#") {
			break
		}
		if !isBlock {
			line = strings.TrimSpace(line[1:])
		}
		if comment = append(comment, line); isBlock && strings.HasPrefix(line, "/*") {
			break
		}
	}
	slices.Reverse(comment)
	return strings.TrimSpace(strings.TrimSuffix(strings.TrimLeft(strings.Join(comment, "\n"), "/*"), "*/"))
}

// withoutReexports drops lib.f where a part of lib has f itself.
func withoutReexports(body string) string {
	inParts := map[string]bool{}
	nameOf := func(line string) []string {
		name, _, _ := strings.Cut(line, "\t")
		return strings.Split(name, ".")
	}
	lines := splitLines(body)
	for _, line := range lines {
		if name := nameOf(line); len(name) == 3 {
			inParts[name[2]] = true
		}
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool {
		name := nameOf(line)
		return len(name) == 2 && inParts[name[1]]
	}), "\n") + "\n"
}

// builtinDocs is empty for a Nix that has neither of these internal commands.
func (a *app) builtinDocs(ctx context.Context) map[string]string {
	type builtin struct {
		Args []string
		Doc  string
	}
	docs := map[string]string{}
	for _, verb := range []string{"__dump-language", "__dump-builtins"} {
		dump, err := a.output(ctx, "nix", verb)
		var nested struct{ Builtins map[string]builtin } // as Nix 2.17 to 2.23 have it
		var builtins map[string]builtin
		if err != nil || json.Unmarshal([]byte(dump), &builtins) != nil {
			continue
		}
		if json.Unmarshal([]byte(dump), &nested) == nil && len(nested.Builtins) > 0 {
			builtins = nested.Builtins
		}
		for name, b := range builtins {
			docs[name] = strings.TrimSpace(b.Doc) + "\n\nbuiltins." + strings.Join(append([]string{name}, b.Args...), " ")
		}
		break
	}
	return docs
}

func (a *app) builtinRows(ctx context.Context) (rows string) {
	docs := a.builtinDocs(ctx)
	for _, name := range slices.Sorted(maps.Keys(docs)) {
		rows += listedRow{attrPath{"builtins", name}, "", docs[name]}.line()
	}
	return rows
}
