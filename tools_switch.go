// switch: build as the user, activate, and report what the machine is now.

package main

import (
	"context"
)

func switchTool() tool {
	return newTool("switch",
		"Build and activate. Keep the rollback_generation it returns. Status degraded: active, but units newly failed. "+
			"If the call times out, activation goes on: see last_activation in generations.",
		changesMachine, switchSystem)
}

type switchArguments struct {
	targetArguments
	Validate           bool `arg:"validate" help:"dry-build first"`
	FullLog            bool `arg:"full_log" help:"the whole log, not its tail"`
	Boot               bool `arg:"boot" help:"NixOS: set the next boot only"`
	RollbackOnDegraded bool `arg:"rollback_on_degraded" help:"go back at once if units newly fail"`
}

func switchSystem(ctx context.Context, c *call, arguments switchArguments) (envelope, error) {
	if p, err := c.platformFor(arguments.Mode); err == nil && arguments.Boot && !p.boots {
		return nil, fail(statusNotApplicable, "boot is for NixOS only", "Leave boot out.")
	}
	t, err := c.resolveForActivation(ctx, arguments.targetArguments)
	if err == nil && arguments.Validate {
		_, err = c.planBuild(ctx, t)
	}
	if failed := failedWith(err, statusFailed); failed != nil && arguments.Validate {
		preflight := fail(statusPreflightFailed, "the dry build failed", "Nothing was activated; see preflight.")
		preflight.Preflight, failed.Command = failed, c.Command
		return nil, preflight
	}
	if err != nil {
		return nil, err
	}
	built, err := c.buildForActivation(ctx, t)
	if err != nil {
		return nil, err
	}
	action := actionSwitch
	if arguments.Boot {
		action = actionBoot
	}
	record, err := c.activate(ctx, t.platform, func(now machine) (activationPlan, error) {
		return c.planSwitch(t, now, built.path, action, arguments.RollbackOnDegraded)
	})
	if err != nil {
		return nil, err
	}
	result := c.reportActivation(ctx, t, record, arguments.FullLog)
	if result.Summary != nil {
		result.Summary.DerivationsBuilt = built.derivations
	}
	return result, nil
}
