//go:build !core

// search and info: packages, options and functions as this flake's locked inputs
// have them, with no web service.

package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

//go:embed nix/discovery.nix
var discoveryNix string

var discoveryScript = newScript("discovery", discoveryNix)

type catalogueKind string

const (
	kindPackage  catalogueKind = "package"
	kindOption   catalogueKind = "option"
	kindFunction catalogueKind = "function"
	kindVersions catalogueKind = "versions"

	statusNotFound status = "not_found"

	defaultResults  = 15
	maxResults      = 100
	maxQueryWords   = 12
	maxSearchBytes  = 3600
	maxDocRunes     = 2000
	sourceLines     = 60
	maxSourceRunes  = 4000
	summaryRunes    = 110
	searchTypeRunes = 50
)

func (d *discovery) tools() []tool {
	return []tool{
		newTool("search", "Search the packages, options or lib functions of this flake's locked inputs, offline. The first search builds an index.",
			readsOnly, d.search),
		newTool("info", "Details of one package, option (or prefix) or function. Kind versions asks NixHub, online, for a package's versions and nixpkgs commits.",
			annotations{ReadOnly: true, Idempotent: true, OpenWorld: true}, d.info),
	}
}

func (d *discovery) commands() []subcommand {
	return []subcommand{
		toolCommand(d.tools()[0], subcommand{
			name: "search", operands: "KIND WORD...", summary: "Search for a package, option or function",
			examples: []string{"nix-agent search option ssh", "nix-agent search package pdf viewer --limit 5"},
		}, operandsAre("kind", "query")),
		toolCommand(d.tools()[1], subcommand{
			name: "info", operands: "KIND NAME", summary: "Describe a package, option or function, or list versions",
			examples: []string{"nix-agent info option services.openssh.enable", "nix-agent info versions ripgrep"},
		}, operandsAre("kind", "name")),
	}
}

type subjectArguments struct {
	targetArguments
	Module string `arg:"module" help:"an input whose module is not imported yet"`
}

type searchArguments struct {
	Kind  catalogueKind `arg:"kind,required" enum:"package option function"`
	Query string        `arg:"query,required"`
	Limit int           `arg:"limit" help:"default 15"`
	subjectArguments
}

type searchResult struct {
	diagnosis
	Total   int         `json:"total"`
	Results []searchHit `json:"results"`
	provenance
}

type searchHit struct {
	Name        string `json:"name"`
	Version     string `json:"version,omitempty"`
	Type        string `json:"type,omitempty"`
	Description string `json:"description,omitempty"`
}

func (d *discovery) search(ctx context.Context, c *call, arguments searchArguments) (envelope, error) {
	words := strings.Fields(strings.ToLower(arguments.Query))
	for i, word := range words {
		words[i] = cmp.Or(scopePrefix.ReplaceAllString(word, ""), word)
	}
	if len(words) == 0 || len(words) > maxQueryWords || len(arguments.Query) > maxAttrBytes || arguments.Limit < 0 || arguments.Limit > maxResults {
		return nil, fail(statusInvalidArgument, fmt.Sprintf("query takes 1 to %d words, and limit at most %d", maxQueryWords, maxResults), "Pass a name, or a few words.")
	}
	s, err := c.findSubject(ctx, arguments.Kind, arguments.subjectArguments)
	if err != nil {
		return nil, err
	}
	index, err := d.indexOf(ctx, c, s)
	if err != nil {
		return nil, err
	}
	best, total, partial := index.search(words, cmp.Or(arguments.Limit, defaultResults))
	result := &searchResult{Total: total, Results: []searchHit{}}
	if partial {
		result.Note = "Nothing matches the whole query; these match parts of it."
	}
	for _, r := range best {
		name, detail, description := r.fields()
		hit := searchHit{Name: name, Description: clipEnd(description, summaryRunes)}
		switch arguments.Kind {
		case kindPackage:
			hit.Version = detail
		case kindOption:
			hit.Type = clipEnd(detail, searchTypeRunes)
		}
		result.Results = append(result.Results, hit)
	}
	if arguments.Limit == 0 {
		result.Results = fitting(result.Results, maxSearchBytes)
	}
	return result, nil
}

type infoArguments struct {
	Kind   catalogueKind `arg:"kind,required" enum:"package option function versions"`
	Name   string        `arg:"name,required"`
	Source bool          `arg:"source" help:"add the defining code"`
	subjectArguments
}

type infoResult struct {
	diagnosis
	Name string `json:"name"`
	facts
	Default json.RawMessage `json:"default,omitempty"`
	Example json.RawMessage `json:"example,omitempty"`
	shownValue
	Declaration place         `json:"declaration,omitzero"`
	Children    nameList      `json:"children,omitzero"`
	Versions    []versionHit  `json:"versions,omitempty"`
	Source      *sourceWindow `json:"source,omitempty"`
	provenance
}

// facts pass from nix/discovery.nix to the envelope as they are.
type facts struct {
	Version     string   `json:"version,omitempty"`
	Type        string   `json:"type,omitempty"`
	Description string   `json:"description,omitempty"`
	Homepage    string   `json:"homepage,omitempty"`
	License     []string `json:"license,omitempty"`
	MainProgram string   `json:"main_program,omitempty"`
	Unfree      *bool    `json:"unfree,omitempty"`
	Broken      *bool    `json:"broken,omitempty"`
}

type sourceWindow struct {
	FirstLine int    `json:"first_line"`
	Text      string `json:"text"`
}

type described struct {
	lookup
	facts
	Default, Example *rendered
	Children         []attrPath
	Position         struct {
		File string
		Line int
	}
}

var (
	scopePrefix       = regexp.MustCompile(`^(config\.|pkgs\.)?(lib\.)?`)
	quotePlaceholders = strings.NewReplacer(`."<name>"`, `."<name>"`, ".<name>", `."<name>"`, `."*"`, `."*"`, ".*", `."*"`)
	barePlaceholders  = strings.NewReplacer(`"<name>"`, "<name>", `"*"`, "*")
)

func (d *discovery) info(ctx context.Context, c *call, arguments infoArguments) (envelope, error) {
	name := strings.TrimSpace(arguments.Name)
	if arguments.Kind == kindPackage || arguments.Kind == kindVersions {
		name = strings.TrimPrefix(name, "pkgs.")
	}
	path, err := configPath(quotePlaceholders.Replace(name))
	if err != nil {
		return nil, err
	}
	if arguments.Kind == kindVersions {
		return c.packageVersions(ctx, name)
	}
	s, err := c.findSubject(ctx, arguments.Kind, arguments.subjectArguments)
	if err != nil {
		return nil, err
	}
	var result *infoResult
	if arguments.Kind == kindFunction {
		result, err = d.describeFunction(ctx, c, s, name)
	} else {
		result, err = c.describe(ctx, s, path)
	}
	if err != nil {
		return nil, err
	}
	result.Description = clipEnd(strings.TrimSpace(result.Description), maxDocRunes)
	if arguments.Source {
		if result.Source = readWindow(result.Declaration); result.Source == nil {
			result.addNote("Its source is not at hand.")
		}
	}
	return result, nil
}

func (c *call) describe(ctx context.Context, s subject, path attrPath) (*infoResult, error) {
	found, err := askAbout[described](ctx, c, s, query{Kind: string(s.Catalogue), Paths: []attrPath{path}})
	if err != nil {
		return nil, err
	}
	if found.Missing != nil {
		return nil, notFound(s.Catalogue, path.String(), found.suggestions())
	}
	result := &infoResult{Name: barePlaceholders.Replace(found.Path.String()), facts: found.facts}
	result.Declaration = c.newSourceMap(s.target).at(position{file: found.Position.File, line: found.Position.Line})
	if found.Default != nil {
		result.Default = found.Default.shown(maxValueBytes / 2).Value
	}
	if found.Example != nil {
		result.Example = found.Example.shown(maxValueBytes / 2).Value
	}
	var children []string
	for _, child := range found.Children {
		children = append(children, barePlaceholders.Replace(child.String()))
	}
	result.Children = newNameList(children)

	isConcrete := !slices.Contains(path, "<name>") && !slices.Contains(path, "*")
	if s.Catalogue == kindOption && found.Type != "" && isConcrete && s.host != "" && s.Input == "" {
		if current, err := evalOne(ctx, c.aside(), s.target, found.Path.String()); err == nil {
			result.shownValue = current.shownValue
		} else {
			result.Note = "It has no value here: " + err.Error()
		}
	}
	return result, ctx.Err()
}

func notFound(kind catalogueKind, name string, near []string) *failure {
	missing := fail(statusNotFound, fmt.Sprintf("there is no %s %s", kind, barePlaceholders.Replace(name)), "Use search to find its name.")
	missing.DidYouMean = near
	return missing
}

func readWindow(p place) *sourceWindow {
	content, err := os.ReadFile(p.File)
	lines := splitLines(plainText(string(content)))
	first := max(1, p.Line-sourceLines/6)
	if err != nil || first > len(lines) {
		return nil
	}
	window := lines[first-1 : min(len(lines), first-1+sourceLines)]
	return &sourceWindow{first, clipEnd(strings.Join(window, "\n"), maxSourceRunes)}
}

func (r *searchResult) print(out printer) {
	var rows [][]string
	for _, hit := range r.Results {
		rows = append(rows, []string{out.paint(bold, hit.Name), out.paint(faint, clipEnd(hit.Version+hit.Type, 24)), hit.Description})
	}
	out.table("", rows)
	out.line("%s", out.paint(faint, fmt.Sprintf("%d of %d shown", len(r.Results), r.Total)))
}

func (r *infoResult) print(out printer) {
	out.line("%s", strings.TrimSpace(out.paint(bold, r.Name)+" "+r.Version+"\n"+r.Description))
	for _, field := range [][2]string{
		{"type", r.Type}, {"default", string(r.Default)}, {"example", string(r.Example)}, {"value", string(r.Value)},
		{"homepage", r.Homepage}, {"licence", strings.Join(r.License, ", ")}, {"program", r.MainProgram}, {"declared in", r.Declaration.String()},
	} {
		out.labelled(faint, field[0], field[1])
	}
	for i, flag := range []*bool{r.Unfree, r.Broken} {
		if flag != nil && *flag {
			out.line("%s", out.paint(yellow, []string{"unfree", "broken"}[i]))
		}
	}
	out.list("Children", r.Children.Names)
	var rows [][]string
	for _, v := range r.Versions {
		rows = append(rows, []string{v.Version, v.Date, v.Commit, v.Attr})
	}
	out.table("", rows)
	if r.Source != nil {
		out.line("\n%s", r.Source.Text)
	}
}
