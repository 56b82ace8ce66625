// Whether an activation left units failing, judged against how they were before
// it. A probe that fails proves nothing, and says so.

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	unitsWithLogTail = 5
	journalLines     = 20
	crashLoopWindow  = 30 * time.Second
	probeTimeout     = 30 * time.Second
)

type unitManager struct {
	name   string
	prefix string
	flags  []string
}

var (
	systemManager = unitManager{name: "system"}
	userManager   = unitManager{"user", userUnitPrefix, []string{"--user"}}
)

type health struct {
	NewlyFailed []failedUnit `json:"newly_failed"`
	Resolved    []string     `json:"resolved"`
	StillFailed []string     `json:"still_failed"`
	Cleared     []string     `json:"cleared,omitempty"` // the failure was reset, but the unit has not run again
}

type failedUnit struct {
	Unit    string `json:"unit"`
	LogTail string `json:"log_tail,omitempty"`
}

type unitState struct {
	active, sub, result string
	restarts            int
	started             time.Time
}

// failing includes the pause in a crash loop, which `systemctl --failed` omits.
func (u unitState) failing() bool {
	return u.active == "failed" || strings.HasPrefix(u.sub, "auto-restart") && u.result != "success"
}

// justRestarted is how a crash loop looks between its pauses.
func (u unitState) justRestarted(now time.Time) bool {
	return u.restarts > 0 && now.Sub(u.started) < crashLoopWindow
}

type unitProbe struct {
	at       time.Time
	units    map[string]unitState
	failures map[string]error // by manager
}

func (a *app) probeUnits(managers []unitManager) unitProbe {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	probe := unitProbe{a.now(), map[string]unitState{}, map[string]error{}}
	for _, manager := range managers {
		listing, err := a.outputOf(ctx, command{env: environment{"TZ=UTC"}, argv: slices.Concat([]string{"systemctl"}, manager.flags,
			[]string{"show", "--property=Id,ActiveState,SubState,Result,NRestarts,ExecMainStartTimestamp", "*"})})
		units := parseUnitStates(listing, manager.prefix)
		if err == nil && len(units) == 0 {
			err = fmt.Errorf("systemctl listed no units")
		}
		maps.Copy(probe.units, units)
		if err != nil {
			probe.failures[manager.name] = err
		}
	}
	return probe
}

func parseUnitStates(listing, prefix string) map[string]unitState {
	units := map[string]unitState{}
	for block := range strings.SplitSeq(listing, "\n\n") {
		properties := environment(splitLines(block))
		restarts, _ := strconv.Atoi(properties.get("NRestarts"))
		started, _ := time.Parse("Mon 2006-01-02 15:04:05 MST", properties.get("ExecMainStartTimestamp"))
		if name := properties.get("Id"); name != "" {
			units[prefix+name] = unitState{properties.get("ActiveState"), properties.get("SubState"), properties.get("Result"), restarts, started}
		}
	}
	return units
}

// watchHealth returns no health when the platform's main manager cannot be
// asked and the log names no failure.
func (a *app) watchHealth(p *platform, before unitProbe, known []string, log string, unitFilesChanged bool) (h *health, note string) {
	if len(p.managers) == 0 {
		return nil, p.healthNote
	}
	first := a.probeUnits(p.managers)
	last := first
	if (len(parseUnitChanges(log).all()) > 0 || unitFilesChanged) && a.healthSettle > 0 && len(first.units) > 0 {
		time.Sleep(a.healthSettle)
		last = a.probeUnits(p.managers)
	}
	h = judgeHealth(before, first.units, last.units, log, known)
	for i := range h.NewlyFailed[:min(len(h.NewlyFailed), unitsWithLogTail)] {
		h.NewlyFailed[i].LogTail = a.journalTail(h.NewlyFailed[i].Unit, before.at)
	}
	for i, manager := range p.managers {
		for _, probe := range []unitProbe{before, first, last} {
			if err := probe.failures[manager.name]; err != nil {
				note = strings.TrimSpace(fmt.Sprintf("%s The health of %s units is unknown: %v.", note, manager.name, err))
				if i == 0 && len(h.NewlyFailed) == 0 {
					return nil, note
				}
				break
			}
		}
	}
	return h, note
}

// judgeHealth compares the units before an activation with those at the start
// and the end of the watch that follows it. known failed in the last activation.
func judgeHealth(before unitProbe, first, last map[string]unitState, log string, known []string) *health {
	h := &health{NewlyFailed: []failedUnit{}, Resolved: []string{}, StillFailed: []string{}}
	touched, reported := parseUnitChanges(log).all(), unitsReportedFailing(log)
	for _, name := range sortedUnion(keysOf(before.units), keysOf(last), reported) {
		seenFailing := last[name].failing() || last[name].restarts > first[name].restarts
		failing := seenFailing || slices.Contains(reported, name)
		failedBefore := before.units[name].failing() || failing && before.units[name].justRestarted(before.at) ||
			failing && !seenFailing && slices.Contains(known, name) // no probe sees what only a log reports
		switch {
		case failing && failedBefore:
			h.StillFailed = append(h.StillFailed, name)
		case failing:
			h.NewlyFailed = append(h.NewlyFailed, failedUnit{Unit: name})
		case failedBefore && (last[name].active == "active" || slices.Contains(touched, name)):
			h.Resolved = append(h.Resolved, name)
		case failedBefore:
			h.Cleared = append(h.Cleared, name)
		}
	}
	return h
}

func (a *app) journalTail(unit string, since time.Time) string {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	selector := "--unit=" + unit
	if name, isUser := strings.CutPrefix(unit, userUnitPrefix); isUser {
		selector = "--user-unit=" + name
	}
	tail, err := a.output(ctx, "journalctl", selector, fmt.Sprint("--since=@", since.Unix()), "--lines="+strconv.Itoa(journalLines), "--output=cat", "--no-pager", "--quiet")
	if tail = strings.TrimSpace(plainText(tail)); err != nil || tail == "" {
		return "[no journal lines; reading them may need the group systemd-journal]"
	}
	return lastRunes(tail, successLogRunes)
}
