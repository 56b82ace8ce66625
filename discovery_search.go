//go:build !core

// search: the best matches in an index.

package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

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
	if len(words) == 0 || len(words) > maxQueryWords || len(arguments.Query) > maxAttrBytes || arguments.Limit < 0 || arguments.Limit > maxResults {
		return nil, fail(statusInvalidArgument, fmt.Sprintf("query takes 1 to %d words, and limit at most %d", maxQueryWords, maxResults), "Pass a name, or a few words.")
	}
	words = mapped(words, func(word string) string { return cmp.Or(scopePrefix.ReplaceAllString(word, ""), word) })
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

func (r *searchResult) print(out printer) {
	var rows [][]string
	for _, hit := range r.Results {
		rows = append(rows, []string{out.paint(bold, hit.Name), out.paint(faint, clipEnd(hit.Version+hit.Type, 24)), hit.Description})
	}
	out.table("", rows)
	out.line("%s", out.paint(faint, fmt.Sprintf("%d of %d shown", len(r.Results), r.Total)))
}
