// nix-agent inspect-flake: the facts that onboarding writes down. What is
// evaluated is null or "unknown" when that fails; the rest is read from the tree.

package main

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const unknownFact = "unknown"

func inspectCommand() subcommand {
	return alwaysJSON(toolCommand(newTool("inspect-flake", "", readsOnly, inspectFlake), subcommand{
		name: "inspect-flake", operands: "[FLAKE]", summary: "Print facts about a configuration repository as JSON",
		examples: []string{"nix-agent inspect-flake ."},
	}, operandsAre("flake_uri")))
}

type flakeFacts struct {
	diagnosis
	FlakeDir             string   `json:"flake_dir"`
	Hosts                []string `json:"hosts"`
	HomeConfigurations   []string `json:"home_configurations"`
	DarwinConfigurations []string `json:"darwin_configurations"`
	HMIntegration        string   `json:"hm_integration"`
	ModuleDirs           []string `json:"module_dirs"`
	AutoImport           string   `json:"auto_import"`
	Formatter            string   `json:"formatter"`
	LintTools            []string `json:"lint_tools"`
	HasJustfile          bool     `json:"has_justfile"`
	HasCI                bool     `json:"has_ci"`
	MCPJSON              bool     `json:"mcp_json"`
	provenance
}

// The first mechanism that a Nix file uses names the repository's.
var autoImporters = []string{"import-tree", "haumea", "snowfall-lib", "blueprint", "listFilesRecursive", "readDir"}

var nixComment = regexp.MustCompile(`(?m)(^|\s)#.*`)

func inspectFlake(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	t, err := c.findLocalFlake(arguments, "inspect-flake")
	if err != nil {
		return nil, err
	}
	facts := &flakeFacts{FlakeDir: t.flake.dir}
	facts.readTree(t.flake)
	t.resident = c.residentFor(ctx, t.flake)
	if err := facts.evaluate(ctx, c.aside(), *t); err != nil {
		facts.Note = "Some facts could not be evaluated: " + err.Error()
	}
	c.ResolvedTarget = ""
	return facts, ctx.Err()
}

func (f *flakeFacts) evaluate(ctx context.Context, c *call, t target) (problem error) {
	lists := map[mode]*[]string{modeNixOS: &f.Hosts, modeHomeManager: &f.HomeConfigurations, modeDarwin: &f.DarwinConfigurations}
	integrated := false
	for _, t.platform = range platforms {
		names, err := c.listHosts(ctx, &t)
		if err != nil {
			problem = err
			continue
		}
		*lists[t.mode] = append([]string{}, names...)
		for _, t.host = range names {
			if integrated || !t.privileged {
				break
			}
			users, err := ask[[]string](ctx, c, &t, query{Kind: "homeUsers"})
			integrated = len(users) > 0
			if err != nil {
				problem = err
			}
		}
	}
	switch standalone := len(f.HomeConfigurations) > 0; {
	case integrated && standalone:
		f.HMIntegration = "both"
	case problem != nil && (!integrated || f.HomeConfigurations == nil):
		f.HMIntegration = unknownFact
	case integrated:
		f.HMIntegration = "integrated"
	case standalone:
		f.HMIntegration = "standalone"
	default:
		f.HMIntegration = "none"
	}

	formatter, err := try[string](ctx, c, &t, queryScript, "formatter", query{Kind: "packageName", Paths: []attrPath{{c.nixSystem()}}})
	switch match := versionedName.FindStringSubmatch(formatter); {
	case err != nil && !lacksOutput(err, "formatter"):
		f.Formatter, problem = unknownFact, err
	case match != nil:
		f.Formatter = match[1]
	case formatter != "":
		f.Formatter = formatter
	default:
		f.Formatter = "none"
	}
	return problem
}

func (f *flakeFacts) readTree(flake flakeRef) {
	present := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			return exists(filepath.Join(flake.dir, name)) || exists(filepath.Join(flake.root, name))
		})
	}
	f.HasJustfile, f.MCPJSON = present("justfile", "Justfile", ".justfile"), present(".mcp.json")
	f.HasCI = present(".github/workflows", ".gitlab-ci.yml", ".forgejo/workflows", ".gitea/workflows", ".woodpecker", ".woodpecker.yml", ".builds", "garnix.yaml")

	f.LintTools, f.AutoImport = []string{}, "none"
	var code strings.Builder
	eachNixFile(flake.dir, func(path, content string) {
		code.WriteString(nixComment.ReplaceAllString(content, ""))
		if folders := strings.Split(path[len(flake.dir)+1:], "/"); len(folders) > 1 {
			f.ModuleDirs = append(f.ModuleDirs, filepath.Join(folders[:min(2, len(folders)-1)]...))
		}
	})
	f.ModuleDirs = append([]string{}, fitting(sortedUnion(f.ModuleDirs), 4096)...)
	if importer := find(autoImporters, func(name string) bool { return strings.Contains(code.String(), name) }); importer != nil {
		f.AutoImport = *importer
	}
	for _, name := range []string{"statix", "deadnix", "treefmt"} {
		if present(name+".toml") || strings.Contains(code.String(), name) {
			f.LintTools = append(f.LintTools, name)
		}
	}
}
