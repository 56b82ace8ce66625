// The one activation path, as the caller sees it: lock, record the plan, hand it
// to a worker that outlives us, and wait. activation_worker.go does the rest.

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// buildForActivation does as the user all that root would otherwise do first.
func (c *call) buildForActivation(ctx context.Context, t *target) (builtClosure, error) {
	if _, err := c.asRoot(t.platform, []string{t.switcher}); err != nil {
		return builtClosure{}, err
	}
	var built builtClosure
	err := c.updateLock(ctx, t)
	if err == nil {
		built, err = c.buildClosure(ctx, t)
	}
	if failed := failedWith(err, statusFailed); failed != nil {
		failed.Stage = stageBuild
	}
	return built, err
}

// updateLock keeps root from leaving a flake.lock that the user cannot change.
func (c *call) updateLock(ctx context.Context, t *target) error {
	if !t.staleLock || !t.flake.isWorkingTree() {
		return nil
	}
	c.progress("updating flake.lock")
	before := t.flake.lockText()
	reference, workdir := t.flake.forNix()
	_, err := c.performNix(ctx, t, command{argv: nixArgv("flake", "lock", reference), dir: workdir})
	if failed := failedWith(err, statusFailed); failed != nil && strings.Contains(failed.FirstError, "Permission denied") {
		failed.Hint = "flake.lock is out of date, and this user cannot write it. Have the user run: " + shellLine("sudo", "nix", "flake", "lock", t.flake.String())
	}
	if err != nil {
		return err
	}
	c.LockUpdated, c.Warnings = t.flake.lockText() != before, nil
	t.resident, t.derivation = c.residentFor(ctx, t.flake), ""
	return nil
}

// lockActivation locks folders rather than a file of ours, so that it holds
// between users and between servers whose hosts pass different XDG variables.
func (a *app) lockActivation(p *platform) (heldLocks, error) {
	dirs := []string{a.home}
	if p.privileged {
		dirs = append(dirs, filepath.Dir(p.layout(a).profile))
	}
	locks, err := lockFolders(dirs...)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fail(statusBusy, "another activation is under way", hintBusy)
	}
	return locks, err
}

const hintBusy = "Nothing was changed. Wait for it to end (generations shows last_activation), then call again."

// activate makes its plan under the lock, from the machine as it is then. Once
// the worker has started, the end of ctx ends only the waiting.
func (c *call) activate(ctx context.Context, p *platform, makePlan func(machine) (activationPlan, error)) (activationRecord, error) {
	locks, err := c.lockActivation(p)
	if err != nil {
		return activationRecord{}, err
	}
	defer locks.close() // the worker holds them on, and unlocks them when it is done
	record, done, err := c.handOver(ctx, p, locks, makePlan)
	if err != nil {
		locks.release()
		return record, err
	}

	finished := make(chan activationRecord, 1)
	go func() {
		defer done.Close()
		var final activationRecord
		if report, _ := io.ReadAll(done); json.Unmarshal(report, &final) != nil {
			final = record
			final.Outcome = c.unfinishedOutcome(p, statusInterrupted)
		}
		finished <- final
	}()
	return c.awaitWorker(ctx, p, record, finished)
}

func (c *call) handOver(ctx context.Context, p *platform, locks heldLocks, makePlan func(machine) (activationPlan, error)) (record activationRecord, done *os.File, err error) {
	now := readMachine(p.layout(c.app))
	plan, err := makePlan(now)
	if err != nil || ctx.Err() != nil {
		return record, nil, errors.Join(err, ctx.Err())
	}
	if running, _ := now.holding(now.running); running == nil && plan.RollbackGeneration != "" {
		c.addNote("What was running is in no generation, so rollback_generation is the profile's.")
	}
	record = c.newActivationRecord(p, now, plan)
	alive, err := c.beginRecord(record)
	if err != nil {
		return record, nil, fail(statusFailed, "the rollback target could not be saved: "+err.Error(),
			"Nothing was activated. Make that folder writable, or free some space, and call again.")
	}
	defer alive.Close()
	done, report, err := os.Pipe()
	if err != nil {
		return record, nil, err
	}
	defer report.Close()
	files := append([]*os.File{report, alive}, locks...)
	wait, err := c.startDetached([]string{c.executable, workerCommand, workerDetach, string(p.mode), strconv.Itoa(len(files))}, files)
	if err != nil {
		done.Close()
		return record, nil, fmt.Errorf("starting the activation worker: %w", err)
	}
	go wait()
	return record, done, nil
}

func (c *call) awaitWorker(ctx context.Context, p *platform, record activationRecord, finished <-chan activationRecord) (activationRecord, error) {
	c.progress("activating " + storeName(record.Plan.System))
	timeout, tick := time.After(c.commandTimeout), time.Tick(250*time.Millisecond)
	for said := ""; ; {
		select {
		case final := <-finished:
			return final, nil
		case <-ctx.Done():
			return record, ctx.Err()
		case <-timeout:
			record.Outcome = c.unfinishedOutcome(p, statusActivating)
			return record, nil
		case <-tick:
			log, _ := readLog(c.activationLogPath(p.mode), -1024)
			if line := firstLine(lastLines(log, 1)); line != said && line != "" {
				said = line
				c.progress(clipEnd(line, 200))
			}
		}
	}
}
