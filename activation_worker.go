// The process that carries an activation out. It has no parent, no terminal and
// no deadline, and it judges the result by what is running afterwards.

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const (
	workerCommand = "activation-worker"
	workerDetach  = "detach"
	workerInScope = "in-scope"
	workerRun     = "run"

	foreignActivationUnit = "nixos-rebuild-switch-to-configuration.service"
)

// activationWorker inherits fileCount files: a pipe for the finished record,
// then the locks.
func (a *app) activationWorker(phase string, m mode, fileCount string) error {
	count, _ := strconv.Atoi(fileCount)
	if count < 3 || count > 4 {
		return errors.New("only nix-agent itself starts " + workerCommand)
	}
	var files heldLocks
	for descriptor := 3; descriptor < 3+count; descriptor++ {
		syscall.CloseOnExec(descriptor) // or a daemon that we start would hold the locks for ever
		files = append(files, os.NewFile(uintptr(descriptor), "inherited"))
	}
	if phase != workerRun {
		return a.detachWorker(phase, []string{string(m), fileCount}, files)
	}

	p, err := a.platformFor(m)
	if err != nil {
		return err
	}
	record, err := a.readRecord(p.mode)
	if err != nil || record.Finished != "" {
		return fmt.Errorf("no activation is waiting (%v)", err)
	}
	log, err := os.OpenFile(a.activationLogPath(p.mode), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer log.Close()

	record.Outcome = a.carryOut(p, record.Plan, record.Before, record.KnownFailing, log)
	if back := record.Plan.OnDegraded; back != nil && record.Outcome.Status == statusDegraded {
		// The new system's sudo rules may name another nix-env than the old one's did.
		now := readMachine(p.layout(a))
		if to, _ := now.holding(back.System); to != nil {
			if again, err := a.planRollback(p, now, *to, back.Specialisation); err == nil {
				back = &again
			}
		}
		record.Rollback = a.carryOut(p, *back, record.Outcome.machineState, record.Outcome.failing(nil), log)
	}
	record.Finished = a.timestamp()
	if err := a.writeRecord(record); err != nil {
		record.Outcome.Note += " The outcome could not be saved: " + err.Error()
	}
	files[1:].release()
	_, _ = files[0].Write(compactJSON(record)) // nobody may be listening any more
	return nil
}

// detachWorker leaves the worker an orphan, since some hosts kill every
// descendant of a server.
func (a *app) detachWorker(phase string, args []string, files []*os.File) error {
	worker := func(phase string) []string { return append([]string{a.executable, workerCommand, phase}, args...) }
	// A service's processes end with it, and the switch itself may restart it. A login
	// session is left alone: it outlasts a lost connection, and the user's manager may not.
	cgroup, _ := os.ReadFile(filepath.Join(a.root, "proc/self/cgroup"))
	if phase == workerDetach && strings.Contains(string(cgroup), ".service") {
		scope := []string{"systemd-run", "--user", "--scope", "--collect", "--quiet"}
		if wait, err := a.startDetached(append(scope, worker(workerInScope)...), files); err == nil && wait() == nil {
			return nil
		}
	}
	_, err := a.startDetached(worker(workerRun), files)
	return err
}

// stepsRun is what became of a plan's commands.
type stepsRun struct {
	commands [][]string
	exitCode int
	refused  *privilege
	log      string
}

func (a *app) carryOut(p *platform, plan activationPlan, before machineState, knownFailing []string, log *os.File) *activationOutcome {
	outcome := &activationOutcome{machineState: before}
	units := a.probeUnits(p.managers)
	if units.units[foreignActivationUnit].active == "active" {
		outcome.diagnosis = diagnosis{Status: statusBusy, Error: "nixos-rebuild is activating this machine", Hint: hintBusy}
		return outcome
	}

	ran := a.runSteps(plan.Steps, log)
	after := p.layout(a).state()
	outcome.diagnosis = classify(plan, before, after, ran)
	if outcome.Stage.changesNothing() && after.CurrentGeneration != before.CurrentGeneration && plan.RestoreProfile != nil {
		ran.commands = append(ran.commands, a.runSteps([]step{{plan.RestoreProfile}}, log).commands...)
		after = p.layout(a).state()
		outcome.Note = "The profile had moved when activation failed. "
		if readMachine(p.layout(a)).rollbackTarget() == after.CurrentGeneration {
			outcome.Note += "It was put back on the running generation."
		}
	}
	outcome.CurrentGeneration, outcome.Running, outcome.Commands = after.CurrentGeneration, after.Running, ran.commands
	if outcome.Status == statusFailed && outcome.Note == "" && after.CurrentGeneration != before.CurrentGeneration {
		outcome.Note = "The profile moved to current_generation before activation failed."
	}
	evidence := ran.log
	if !outcome.Stage.changesNothing() {
		if p.boots {
			outcome.WillBoot = after.CurrentGeneration
		}
		if plan.Action != actionBoot {
			outcome.Units = parseUnitChanges(ran.log)
			outcome.Health, outcome.HealthNote = a.watchHealth(p, units, knownFailing, ran.log, a.unitFilesDiffer(p, before.Running, after.Running))
		}
	}
	if outcome.Health != nil && len(outcome.Health.NewlyFailed) > 0 {
		for _, unit := range outcome.Health.NewlyFailed {
			evidence += "\n" + unit.LogTail // integrated Home Manager reports a collision in its unit's journal
		}
		if outcome.Status == statusOK {
			outcome.Status, outcome.Hint = statusDegraded, degradedHint(plan)
		}
	}
	outcome.CollidingFiles = collidingFiles(evidence)
	return outcome
}

func (a *app) runSteps(steps []step, log *os.File) (ran stepsRun) {
	for _, spellings := range steps {
		var printed string
		start, _ := log.Seek(0, io.SeekEnd)
		argv, refused := spellings.try(func(argv []string) string {
			_ = log.Truncate(start) // an earlier spelling's refusal is of no interest
			var err error
			if ran.exitCode, err = a.runToEnd(argv, log); err != nil {
				fmt.Fprintf(log, "error: %v\n", err)
			}
			printed, _ = readLog(log.Name(), start)
			return printed
		})
		ran.commands, ran.refused, ran.log = append(ran.commands, argv), refused, ran.log+printed
		if ran.exitCode != 0 {
			break
		}
	}
	return ran
}

// classify says whether the plan took effect. An exit code cannot: a failed
// unit and a failed build may give the same one.
func classify(plan activationPlan, before, after machineState, ran stepsRun) diagnosis {
	if ran.refused != nil {
		if len(plan.Steps) > 1 {
			// The profile is put back, so the refused step alone would not do it.
			ran.refused.CommandForm = strings.Join(mapped(plan.Steps, func(s step) string { return byHand(s[0]) }), " && ")
		}
		return ran.refused.failure().diagnosis
	}
	profileSet := ran.exitCode == 0 || after.CurrentGeneration != before.CurrentGeneration || after.Running != before.Running || activationBegan.MatchString(ran.log)
	runs := profileSet && after.Running != "" && after.Running == keepingSpecialisation(after.CurrentGeneration, plan.Specialisation)
	if ran.exitCode == 0 && (runs || plan.Action == actionBoot && after.CurrentGeneration != "") {
		return diagnosis{Status: statusOK}
	}

	// The failed units' own logs follow that line, and may say anything.
	own, _, _ := strings.Cut(ran.log, "warning: the following units failed")
	for _, sign := range stageSigns {
		if line := sign.pattern.FindString(own); line != "" {
			if sign.hint == hintInhibited && plan.Action == actionRollback {
				sign.hint = "Going back is unsafe on a running system. Have the user reboot, and pick that generation in the boot menu."
			}
			return diagnosis{Status: statusFailed, Stage: sign.stage, FirstError: clipEnd(line, 500), Hint: sign.hint}
		}
	}
	if runs && len(unitsReportedFailing(ran.log)) > 0 && (ran.exitCode == exitUnitsFailed || strings.Contains(ran.log, bashRebuildFailure)) {
		return diagnosis{Status: statusOK} // health decides whether those units are news
	}

	failed := diagnosis{Status: statusFailed, Stage: stageActivate, FirstError: firstErrorLine(own),
		Hint: "Activation stopped partway. Read output, then switch again or roll back to rollback_generation."}
	switch {
	case ran.exitCode == 0:
		failed.FirstError, failed.Error = "", "the command succeeded, but the system in the profile is not the one running"
	case !profileSet && plan.Action == actionRollback:
		failed.Stage, failed.Hint = stageProfile, "Nothing was changed; output says why the profile did not move."
	case !profileSet:
		failed.Stage, failed.Hint = stageBuild, "Nothing was changed; output says why."
	}
	return failed
}

func degradedHint(plan activationPlan) string {
	if plan.Action == actionRollback || plan.RollbackGeneration == "" || plan.RollbackGeneration == plan.System {
		return "It is active, but units newly failed. Read their log_tail, mend the cause and switch."
	}
	return "It is active, but units newly failed. Unless the user wants that, call generations with action=rollback and generation=rollback_generation."
}

func (a *app) unitFilesDiffer(p *platform, old, next string) bool {
	if old == next || len(p.managers) == 0 {
		return false
	}
	for name := range a.changedFiles(p, old, next) {
		if strings.Contains(name, "/systemd/") {
			return true
		}
	}
	return false
}
