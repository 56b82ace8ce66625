// check: the validation ladder, from fast to slow.

package main

import (
	"context"
	"fmt"
)

type checkLevel string

const (
	levelLint        checkLevel = "lint"
	levelDryBuild    checkLevel = "dry-build"
	levelDryActivate checkLevel = "dry-activate"
)

func checkTool() tool {
	return newTool("check",
		"Validate, fast to slow. lint: statix and deadnix findings. dry-build: evaluation errors, and what would be built. "+
			"dry-activate (NixOS, uses sudo): which units a switch would restart.",
		annotations{Idempotent: true}, check)
}

type checkArguments struct {
	Level checkLevel `arg:"level,required" enum:"lint dry-build dry-activate"`
	targetArguments
}

type dryBuildResult struct {
	diagnosis
	buildPlan
	provenance
}

type dryActivateResult struct {
	diagnosis
	Units unitChanges `json:"units"`
	rebootNeed
	provenance
}

func check(ctx context.Context, c *call, arguments checkArguments) (envelope, error) {
	switch arguments.Level {
	case levelLint:
		return lint(ctx, c, arguments.targetArguments)
	case levelDryBuild:
		return dryBuild(ctx, c, arguments.targetArguments)
	case levelDryActivate:
		return dryActivate(ctx, c, arguments.targetArguments)
	}
	return nil, fail(statusInvalidLevel, fmt.Sprintf("unknown level %q", clipEnd(string(arguments.Level), 80)),
		"Pass lint, dry-build or dry-activate.")
}

func dryBuild(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	t, err := c.resolve(ctx, arguments)
	if err != nil {
		return nil, err
	}
	plan, err := c.planBuild(ctx, t)
	return &dryBuildResult{buildPlan: plan}, err
}

func dryActivate(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	if p, err := c.platformFor(arguments.Mode); err == nil && !p.boots {
		return nil, fail(statusNotApplicable, "dry-activate is for NixOS only", "Use level dry-build, or diff.")
	}
	t, err := c.resolveForActivation(ctx, arguments)
	if err != nil {
		return nil, err
	}
	built, err := c.buildForActivation(ctx, t)
	if err != nil {
		return nil, err
	}
	// A dry run holds switch-to-configuration's own lock, which would fail a real one halfway.
	locks, err := c.lockActivation(t.platform)
	if err != nil {
		return nil, err
	}
	defer locks.release()
	spellings, err := c.switchStep(t, "dry-activate", "")
	if err != nil {
		return nil, err
	}
	c.progress("asking what activation would do")
	var result commandResult
	_, refused := spellings.try(func(argv []string) string {
		// We cannot stop root's processes, so we wait for them and keep the lock.
		result, err = c.perform(context.WithoutCancel(ctx), command{argv: argv})
		return result.stderr
	})
	switch {
	case err != nil:
		return nil, err
	case refused != nil:
		return nil, refused.failure()
	case !result.ok():
		return nil, c.diagnose(ctx, t, result.stderr)
	}
	links := t.layout(c.app)
	next := keepingSpecialisation(built.path, readMachine(links).specialisation)
	answer := &dryActivateResult{Units: parseUnitChanges(result.stderr), rebootNeed: rebootNeedOf(links, next)}
	if next != built.path {
		answer.Note = "The units are those for the base system. A switch would keep the running specialisation."
	}
	answer.Output, answer.LogTruncated = logTail(result.shown())
	return answer, nil
}
