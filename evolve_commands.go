//go:build !core

// evolve as a subcommand, and the steps after it: apply, discard and undo.

package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
)

func (d *discovery) evolveCommands() []subcommand {
	plain := func(t tool, summary string) subcommand {
		return toolCommand(t, subcommand{name: t.name, summary: summary, examples: []string{"nix-agent " + t.name}}, operandsAre())
	}
	commit := plain(newTool("commit", "", annotations{}, commitChanges), "Commit evolve's changes, and nothing else")
	discard := plain(newTool("discard", "", annotations{}, discard), "Take evolve's changes back, before apply")
	undo := plain(newTool("undo", "", changesMachine, undo), "Take evolve's changes and the running system back")

	preview, apply := plain(diffTool(), ""), plain(newTool("apply", "", changesMachine, apply), "Build, show the diff, and switch")
	activate := apply.run
	apply.run = func(ctx context.Context, a *app, line commandLine) (exitCode, error) {
		line.flags = a.pendingTarget(ctx, line.flags)
		if code, err := preview.run(ctx, a, line); code != exitOK || err != nil {
			return code, err
		}
		code, err := activate(ctx, a, line)
		if err != nil || code != exitOK && code != exitDegraded {
			return code, err
		}
		return a.offer(ctx, line, code, commit, undo)
	}

	evolve := toolCommand(newTool("evolve", "", annotations{}, d.evolve), subcommand{
		name: "evolve", operands: "PROMPT...", summary: "Have a model make a change, and verify it",
		examples: []string{`nix-agent evolve "install ripgrep and fd"`, `nix-agent evolve "which ports are open?" --evolve-provider claude`},
	}, operandsAre("prompt"))
	converse := evolve.run
	evolve.run = func(ctx context.Context, a *app, line commandLine) (exitCode, error) {
		code, err := converse(ctx, a, line)
		if err != nil || code != exitOK {
			return code, err
		}
		return a.offer(ctx, line, code, apply, discard)
	}

	return []subcommand{
		evolve, apply, commit, discard, undo,
		plain(newTool("history", "", readsOnly, history), "List the configuration's commits"),
		toolCommand(newTool("restore", "", changesMachine, restore), subcommand{
			name: "restore", operands: "COMMIT", summary: "Go back to a commit with a new one, and switch",
			examples: []string{"nix-agent restore HEAD~2"},
		}, operandsAre("commit")),
	}
}

func targetOf(flags map[string]string) targetArguments {
	return targetArguments{cmp.Or(flags["flake"], flags["config"]), mode(flags["mode"])}
}

// pendingTarget aims at the mode and host that evolve checked, unless flags say otherwise.
func (a *app) pendingTarget(ctx context.Context, flags map[string]string) map[string]string {
	s, err := a.newCall(nil).openPending(ctx, targetOf(flags))
	if err != nil {
		return flags
	}
	defer s.close()
	flags = maps.Clone(flags)
	if flags["mode"] == "" && !strings.Contains(flags["flake"], "#") {
		flags["flake"], flags["mode"] = s.Target, string(s.Mode)
	}
	return flags
}

// offer lets a person at a terminal take the next step, if changes are pending.
func (a *app) offer(ctx context.Context, line commandLine, code exitCode, steps ...subcommand) (exitCode, error) {
	if line.has("json") || !isTerminal(a.stdin) || !isTerminal(a.stderr) {
		return code, nil
	}
	arguments := targetOf(line.flags)
	s, err := a.newCall(nil).openPending(ctx, arguments)
	if err != nil {
		return code, nil
	}
	s.close()
	fmt.Fprintf(a.stderr, "\n[%c]%s, [%c]%s, or Enter to decide later: ", steps[0].name[0], steps[0].name[1:], steps[1].name[0], steps[1].name[1:])
	typed := make(chan string, 1)
	go func() {
		choice, _ := bufio.NewReader(a.stdin).ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(choice))
	}()
	select {
	case choice := <-typed:
		for _, step := range steps {
			if choice != "" && strings.HasPrefix(step.name, choice) {
				return step.run(ctx, a, commandLine{flags: map[string]string{"flake": s.Target, "mode": string(s.Mode)}})
			}
		}
	case <-ctx.Done():
	}
	return code, nil
}

func (c *call) openPending(ctx context.Context, arguments targetArguments) (*snapshot, error) {
	s, err := c.openSnapshot(ctx, arguments)
	if err == nil && len(s.Files) == 0 {
		s.close()
		return nil, fail(statusNotApplicable, "evolve has no changes pending in "+s.flake.root, "See nix-agent history for what is committed.")
	}
	return s, err
}

// running is the generation that runs now, in the snapshot's mode.
func (s *snapshot) running() string {
	p, err := s.app.platformFor(s.Mode)
	if err != nil {
		return ""
	}
	path, _ := readMachine(p.layout(s.app)).rollbackTarget()
	return cmp.Or(path, noGeneration)
}

const noGeneration = "none"

func apply(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	s, err := c.openSnapshot(ctx, arguments)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if len(s.Files) == 0 || c.target.mode != s.Mode {
		return switchSystem(ctx, c, switchArguments{targetArguments: arguments})
	}
	if s.AppliedTo != "" && s.AppliedTo != s.running() {
		s.AppliedFrom = "" // the user has switched since, and undo must not pass over that
	}
	// The way back is saved first, in case we are killed.
	s.AppliedFrom, s.AppliedTo = cmp.Or(s.AppliedFrom, s.running()), ""
	if err := s.save(); err != nil {
		return nil, err
	}
	result, err := switchSystem(ctx, c, switchArguments{targetArguments: arguments})
	if ctx.Err() == nil && (err != nil || result.head().Status != statusActivating) {
		if s.AppliedTo = s.running(); s.AppliedTo == s.AppliedFrom && (err != nil || result.head().Stage == stagePrivilege) {
			s.AppliedFrom, s.AppliedTo = "", "" // it never began
		}
		err = cmp.Or(err, s.save())
	}
	return result, err
}

func discard(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	s, err := c.openPending(ctx, arguments)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if s.AppliedFrom != "" && (s.AppliedFrom != s.running() || c.workerIsAlive(s.Mode)) {
		return nil, fail(statusNotApplicable, "these changes are active", "Run nix-agent undo, which takes the system back too.")
	}
	if s.AppliedFrom == "" && s.BeganOn != "" && s.BeganOn != s.running() {
		c.addNote("The system was switched meanwhile, and may still have these changes: run nix-agent apply.")
	}
	return &textResult{Text: "Put back " + s.names()}, s.goBack(ctx)
}

func undo(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	s, err := c.openPending(ctx, arguments)
	if err != nil {
		return nil, err
	}
	defer s.close()
	// One plain switch since evolve ran counts as the apply.
	if s.AppliedFrom == "" && s.BeganOn != "" && s.BeganOn != s.running() {
		s.AppliedFrom, s.AppliedTo = s.BeganOn, noGeneration
		if last, err := c.readRecord(s.Mode); err == nil && last.Plan.RollbackGeneration == s.BeganOn {
			s.AppliedTo = last.Plan.System
		}
	}
	p, err := c.platformFor(s.Mode)
	switch now := s.running(); {
	case err != nil:
		return nil, err
	case s.AppliedFrom == "":
		return &textResult{Text: "Nothing was applied. Put back " + s.names()}, s.goBack(ctx)
	case s.AppliedFrom == noGeneration:
		return nil, fail(statusUnknownGeneration, "there was no generation before these changes", "Nothing was changed. Commit them, or edit and switch.")
	case s.AppliedTo != "" && now != s.AppliedTo && now != s.AppliedFrom:
		return nil, fail(statusNotApplicable, "the system was switched again since", "Nothing was changed. Roll that switch back first.")
	}
	if err := s.canGoBack(ctx); err != nil {
		return nil, err
	}
	result, err := rollBack(ctx, c, p, s.AppliedFrom)
	if err != nil || result.head().Status.isError() {
		return result, err
	}
	c.addNote("Put back " + s.names() + ".")
	return result, s.goBack(ctx)
}

func (r *textResult) print(out printer) { out.line("%s", r.Text) }
