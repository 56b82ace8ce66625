// From a failed Nix command to the line that is to blame.

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxMessageRunes = 2000
	maxTraceFrames  = 4
	maxSides        = 10
)

var (
	optionInMessage = regexp.MustCompile("option(?: definition)? `(.+?)'")
	// The module system lists definitions, or mentions one in passing.
	definitionInMessage = regexp.MustCompile("(?m)^- In `(.+?)'(?:: (.+)|:?$)|' in `(.+?)'")
	listEntryInOption   = regexp.MustCompile(`\."?\[definition \d+-entry (\d+)\]"?.*`)
	definitionsFrame    = regexp.MustCompile("^while evaluating definitions from `(.+)'")
	optionFrame         = regexp.MustCompile("^while evaluating the option `(.+)'")
	hashMismatch        = regexp.MustCompile(`specified:\s+(\S+)\s+got:\s+(\S+)`)
	refusedPackage      = regexp.MustCompile(`Package ‘([^’]+?)(?:-\d[^’]*)?’|package '([^']+?)(?:-\d[^']*)?' in |^'?([\w.-]+)'? (?:has been|was) (?:removed|renamed|dropped)`)
)

type errorDetail struct {
	Message string `json:"message"`
	culprit
	Definitions []culprit `json:"definitions,omitempty"` // each side of a conflict
	Assertions  []string  `json:"assertions,omitempty"`
	Specified   string    `json:"specified,omitempty"`
	Got         string    `json:"got,omitempty"`
	Trace       []string  `json:"trace,omitempty"` // the frames in the user's files
}

type culprit struct {
	place
	Column int    `json:"column,omitempty"`
	Source string `json:"source,omitempty"`
}

func (c *call) diagnose(ctx context.Context, t *target, log string) *failure {
	sources := c.newSourceMap(t.flake)
	problem := parseNixError(log)
	failed := fail(statusFailed, "", "")
	failed.FirstError = sources.rewrite(firstErrorLine(log))
	failed.Output = sources.rewrite(clipMiddle(withoutFrames(log), maxStreamRunes))
	c.Warnings = mergeWarnings(c.Warnings, parseWarnings(log))

	detail := &errorDetail{Message: clipMiddle(sources.rewrite(problem.message), maxMessageRunes)}
	if drv := failedDerivationIn(log); drv != "" {
		failed.FailedDerivation = c.builderLog(ctx, drv)
		if failed.FailedDerivation.LogTail != "" {
			failed.Output = quotedBuilderLog.ReplaceAllString(failed.Output, "")
		}
		detail = nil
	}
	if hashes := hashMismatch.FindStringSubmatch(log); hashes != nil {
		detail = &errorDetail{Message: "hash mismatch", Specified: hashes[1], Got: hashes[2]}
		detail.culprit = c.onlyMention(ctx, sources, hashes[1])
	} else if detail != nil {
		c.blame(ctx, sources, problem, detail)
	}
	if detail != nil && (detail.File != "" || detail.Got != "" || detail.Assertions != nil || strings.Contains(detail.Message, "\n") || problem.frames != nil) {
		failed.ErrorDetail = detail
	}
	failed.Hint = c.hintFor(ctx, sources, log, failed)
	return failed
}

var quotedBuilderLog = regexp.MustCompile(`(?m)^([Ll]ast \d+ log lines:|> ?.*|For full logs, run.*|  nix(-store)? (log|-l) .*)(\n|$)`)

func (c *call) blame(ctx context.Context, sources *sourceMap, problem nixError, detail *errorDetail) {
	if _, list, found := strings.Cut(detail.Message, "Failed assertions:\n- "); found {
		detail.Message, detail.Assertions = "Failed assertions", strings.Split(list, "\n- ")
		detail.culprit = c.onlyMention(ctx, sources, firstLine(list))
		if sides := sources.definitionsIn(problem.message); len(sides) > 0 {
			detail.culprit = sides[0]
		}
		return
	}
	// The positions near the module system's own errors are in lib, or mislead.
	if sides := sources.definitionsIn(problem.message); len(sides) > 0 {
		if detail.culprit = sides[0]; len(sides) > 1 {
			detail.Definitions = sides[:min(len(sides), maxSides)]
		}
		return
	}
	detail.culprit = sources.ownCulprit(problem)
	if name := refusedPackage.FindStringSubmatch(problem.message); name != nil && detail.Line == 0 {
		if mention := c.onlyMention(ctx, sources, name[1]+name[2]+name[3]); mention.File != "" {
			detail.culprit = mention
		}
	}
	for _, f := range append([]frame{{position: problem.position}}, problem.frames...) {
		p := sources.at(f.position)
		if detail.File == "" && p.Input != "" {
			detail.culprit = sources.culpritAt(f.position)
		}
		// A frame's text is left out: a repl repeats that of an error's first occurrence.
		line := fmt.Sprintf("%s:%d:%d", p.File, f.line, f.column)
		if p.own && f.text != "" && len(detail.Trace) < maxTraceFrames && !slices.Contains(detail.Trace, line) {
			detail.Trace = append(detail.Trace, line)
		}
	}
}

// ownCulprit is the innermost position in the user's files. Beyond the nearest
// option it stops: what only reads a broken option is not at fault.
func (m *sourceMap) ownCulprit(problem nixError) culprit {
	if m.at(problem.position).own {
		return m.culpritAt(problem.position)
	}
	var defining string
	for _, f := range problem.frames {
		if file := definitionsFrame.FindStringSubmatch(f.text); file != nil && defining == "" {
			defining = file[1]
		} else if option := optionFrame.FindStringSubmatch(f.text); option != nil {
			if m.place(defining).own {
				return m.definitionCulprit(defining, option[1], "")
			}
			break
		} else if m.at(f.position).own && defining == "" {
			return m.culpritAt(f.position)
		}
	}
	return culprit{}
}

// definitionsIn places each definition that a message names, the user's first.
func (m *sourceMap) definitionsIn(message string) (sides []culprit) {
	option := optionInMessage.FindStringSubmatch(message)
	if option == nil {
		return nil
	}
	for _, match := range definitionInMessage.FindAllStringSubmatch(message, -1) {
		sides = append(sides, m.definitionCulprit(match[1]+match[3], option[1], match[2]))
	}
	slices.SortStableFunc(sides, func(a, b culprit) int { return ownFirst(a.place, b.place) })
	return sides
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

// definitionCulprit takes the option and the value as the module system printed them.
func (m *sourceMap) definitionCulprit(file, option, value string) culprit {
	entry := 0
	if match := listEntryInOption.FindStringSubmatch(option); match != nil {
		entry, _ = strconv.Atoi(match[1])
		option, value = strings.TrimSuffix(option, match[0]), ""
	}
	named := culprit{place: m.place(file)}
	path, err := parseAttrPath(option)
	if err != nil {
		return named
	}
	var literal json.RawMessage // Nix prints simple values as JSON does
	if json.Valid([]byte(value)) {
		literal = json.RawMessage(value)
	}
	sites := m.definitionSites(named.place, path).sitesFor(0, literal)
	if len(sites) != 1 {
		return named
	}
	site := sites[0]
	if list := site.value; list != nil && list.kind == nodeList && entry > 0 && entry <= len(list.children) {
		site.offset = list.children[entry-1].start
	}
	return m.culpritAt(site.position())
}

func (m *sourceMap) culpritAt(pos position) culprit {
	found := culprit{place: m.at(pos), Column: pos.column}
	content, _ := os.ReadFile(found.File)
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)), "\n")
	if 0 < pos.line && pos.line <= len(lines) {
		found.Source = clipEnd(strings.TrimSpace(plainText(lines[pos.line-1])), 200)
	}
	return found
}

// onlyMention is the one line of the user's Nix files that holds text, for
// errors that name a hash, a package or a message but no position.
func (a *app) onlyMention(ctx context.Context, sources *sourceMap, text string) culprit {
	if !sources.flake.inGit || text == "" {
		return culprit{}
	}
	listing, _ := a.output(ctx, "git", "-C", sources.flake.root, "grep", "--null", "--line-number", "--column", "--no-color",
		"--fixed-strings", "--word-regexp", "-e", text, "--", "*.nix")
	if fields := strings.SplitN(listing, "\x00", 4); len(fields) == 4 && len(splitLines(listing)) == 1 {
		return sources.culpritAt(positionOf([]string{"", sources.flake.root + "/" + fields[0], fields[1], fields[2]}))
	}
	return culprit{}
}
