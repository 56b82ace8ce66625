// The envelope that switch and rollback share, made from the activation's record.

package main

import (
	"context"
	"strings"
)

// activationResult is the envelope of a switch and of a rollback.
type activationResult struct {
	diagnosis
	CollidingFiles     []string `json:"colliding_files,omitempty"`
	RollbackGeneration string   `json:"rollback_generation,omitempty"`
	RolledBack         bool     `json:"rolled_back,omitempty"`
	machineState
	Specialisation string `json:"specialisation,omitempty"`
	*rebootNeed
	HealthNote string             `json:"health_note,omitempty"`
	Summary    *activationSummary `json:"summary,omitempty"`
	Rollback   *activationOutcome `json:"rollback,omitempty"`
	Commands   [][]string         `json:"commands,omitempty"` // when there were several
	provenance
}

type activationSummary struct {
	Changed          bool            `json:"changed"`
	Health           *health         `json:"health,omitempty"`
	DerivationsBuilt int             `json:"derivations_built"`
	Units            unitChanges     `json:"units"`
	Packages         *packageChanges `json:"packages,omitempty"`
}

// reportActivation turns a record into an envelope. For a rollback, t has no flake.
func (c *call) reportActivation(ctx context.Context, t *target, record activationRecord, fullLog bool) *activationResult {
	outcome, final, links := record.Outcome, record.final(), t.layout(c.app)
	result := &activationResult{
		diagnosis: outcome.diagnosis, CollidingFiles: outcome.CollidingFiles,
		RollbackGeneration: record.Plan.RollbackGeneration, machineState: final.machineState,
		Specialisation: record.Plan.Specialisation, HealthNote: outcome.HealthNote,
	}
	result.Note = outcome.Note
	log, size := readLog(c.activationLogPath(t.mode), 0)
	c.account(nil, size)
	if len(outcome.Commands) == 1 {
		c.Command = outcome.Commands[0]
	} else {
		result.Commands = outcome.Commands
	}
	if record.Rollback != nil {
		result.addRollback(*record.Rollback)
	}

	result.Output = clipMiddle(strings.TrimSpace(log), maxStreamRunes)
	if outcome.Stage == stageBuild && parseNixError(log).message != "" {
		explained := c.diagnose(ctx, t, log)
		result.diagnosis, result.Output, result.Stage = explained.diagnosis, explained.Output, stageBuild
		if t.privileged {
			result.Hint = "It built as the user, but not as root, who lacks the user's keys and settings. " + result.Hint
		}
	} else if outcome.Stage == stagePrivilege {
		result.Output = "" // it is all in privilege
	} else if !result.Status.isError() && !fullLog {
		result.Output, result.LogTruncated = logTail(result.Output)
	}
	if !result.Status.isError() {
		result.machineState = result.withoutRepeats()
	}
	if !outcome.Status.isEarlyExit() && !outcome.Stage.changesNothing() {
		reboot := rebootNeedOf(links, keepingSpecialisation(final.CurrentGeneration, record.Plan.Specialisation))
		result.rebootNeed = &reboot
		c.summarise(ctx, record, result)
	}
	return result
}

func (r *activationResult) addRollback(back activationOutcome) {
	r.RolledBack = !back.Status.isError()
	r.Hint = "Units newly failed, so the previous generation is running again. Mend what summary.health shows, then switch."
	if !r.RolledBack {
		r.Status, r.Hint = statusFailed, "Units newly failed, and going back failed too; see rollback."
	}
	back.machineState = machineState{} // the envelope's own says where the machine ended
	r.Rollback = &back
}

// withoutRepeats leaves out what equals the current generation.
func (s machineState) withoutRepeats() machineState {
	if s.Running == s.CurrentGeneration {
		s.Running = ""
	}
	if s.WillBoot == s.CurrentGeneration {
		s.WillBoot = ""
	}
	return s
}

func (c *call) summarise(ctx context.Context, record activationRecord, result *activationResult) {
	outcome := record.Outcome
	old, next := record.Before.Running, outcome.Running
	if record.Plan.Action == actionBoot || outcome.Stage == stageNeedsReboot {
		next = outcome.CurrentGeneration
		if !result.RebootRequired && next != old {
			result.rebootNeed = &rebootNeed{true, "it takes effect at the next boot"}
		}
	}
	if outcome.CurrentGeneration != record.Plan.System {
		result.addNote("The sources changed after the build, and the later ones were activated.")
	}
	result.Summary = &activationSummary{Changed: old != next, Health: outcome.Health, Units: outcome.Units}
	if oldPaths, nextPaths, err := c.bothClosures(ctx, old, next); err == nil {
		packages := comparePackages(oldPaths, nextPaths)
		result.Summary.Packages = &packages
	} else {
		result.addNote("Packages could not be compared: " + err.Error() + ".")
	}
}
