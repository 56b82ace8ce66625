// The record of the last activation, which lets a later process say what became
// of it. Users keep this file: a new format needs a migration.

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const activationFormat = 1

type activationRecord struct {
	Format       int                `json:"format"`
	Mode         mode               `json:"mode"`
	Started      string             `json:"started"`
	Finished     string             `json:"finished,omitempty"`
	Plan         activationPlan     `json:"plan"`
	Before       machineState       `json:"before"`
	KnownFailing []string           `json:"known_failing,omitempty"` // after the activation before this one
	Outcome      *activationOutcome `json:"outcome,omitempty"`
	Rollback     *activationOutcome `json:"rollback,omitempty"` // of Plan.OnDegraded
}

type activationOutcome struct {
	diagnosis
	CollidingFiles []string `json:"colliding_files,omitempty"`
	machineState
	Units      unitChanges `json:"units,omitzero"`
	Health     *health     `json:"health,omitempty"`
	HealthNote string      `json:"health_note,omitempty"`
	Note       string      `json:"note,omitempty"`
	Commands   [][]string  `json:"commands,omitempty"`
}

func (a *app) activationRecordPath(m mode) string {
	return a.statePath("activation-" + string(m) + ".json")
}

func (a *app) activationLogPath(m mode) string {
	return a.statePath("activation-" + string(m) + ".log")
}

func (a *app) newActivationRecord(p *platform, now machine, plan activationPlan) activationRecord {
	record := activationRecord{Format: activationFormat, Mode: p.mode, Started: a.timestamp(), Plan: plan}
	record.Before = machineState{CurrentGeneration: now.profile, Running: now.running}
	if p.boots {
		record.Before.WillBoot = now.profile
	}
	if last, err := a.readRecord(p.mode); err == nil && last.final() != nil {
		ended := last.final()
		record.KnownFailing = ended.failing(last.KnownFailing)
		// A refused switch moves the profile and leaves the boot loader behind.
		if ended.CurrentGeneration == now.profile && ended.Running == now.running {
			record.Before.WillBoot = ended.WillBoot
		}
	}
	return record
}

// failing is what was known before, if this outcome did not look.
func (o activationOutcome) failing(known []string) []string {
	if o.Health == nil {
		return known
	}
	known = slices.Clone(o.Health.StillFailed)
	for _, failed := range o.Health.NewlyFailed {
		known = append(known, failed.Unit)
	}
	return known
}

func (a *app) timestamp() string { return a.now().UTC().Format(time.RFC3339) }

func (r activationRecord) final() *activationOutcome {
	if r.Rollback != nil {
		return r.Rollback
	}
	return r.Outcome
}

// beginRecord returns a new, empty log that is locked. Whoever holds that lock
// is still at work on the record.
func (a *app) beginRecord(record activationRecord) (alive *os.File, err error) {
	path := a.activationLogPath(record.Mode)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	_ = os.Remove(path) // a daemon that the last activation started may still write to the old one
	if alive, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
		return nil, err
	}
	if err := errors.Join(syscall.Flock(int(alive.Fd()), syscall.LOCK_EX), a.writeRecord(record)); err != nil {
		alive.Close()
		return nil, err
	}
	return alive, nil
}

func (a *app) writeRecord(record activationRecord) error {
	return writeAtomically(a.activationRecordPath(record.Mode), append(compactJSON(record), '\n'), 0o600)
}

func (a *app) readRecord(m mode) (record activationRecord, err error) {
	content, err := os.ReadFile(a.activationRecordPath(m))
	if err == nil {
		err = json.Unmarshal(content, &record)
	}
	if err == nil && record.Format != activationFormat {
		err = fmt.Errorf("its format is %d, and this version reads %d", record.Format, activationFormat)
	}
	return record, err
}

// lastRecord always has an outcome. It is nil when nothing was ever activated.
func (a *app) lastRecord(p *platform) (*activationRecord, error) {
	record, err := a.readRecord(p.mode)
	unfinished := statusActivating
	if err == nil && record.Finished == "" && !a.workerIsAlive(p.mode) {
		unfinished = statusInterrupted
		record, err = a.readRecord(p.mode) // it may have finished just now
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", a.activationRecordPath(p.mode), err)
	}
	if record.Finished == "" || record.Outcome == nil {
		record.Outcome = a.unfinishedOutcome(p, unfinished)
	}
	return &record, nil
}

func (a *app) workerIsAlive(m mode) bool {
	log, err := os.Open(a.activationLogPath(m))
	if err != nil {
		return false
	}
	defer log.Close()
	return syscall.Flock(int(log.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

func (a *app) unfinishedOutcome(p *platform, s status) *activationOutcome {
	outcome := &activationOutcome{machineState: p.layout(a).state()}
	outcome.Status = s
	outcome.Hint = "The activation goes on. Do not repeat it: generations gives its outcome as last_activation."
	if s == statusInterrupted {
		outcome.Hint = "Its outcome was never recorded. See running for what runs now, then switch again or roll back to rollback_generation."
	}
	return outcome
}

// readLog reads from an offset, which counts from the end when it is negative.
func readLog(path string, offset int64) (text string, size int64) {
	file, err := os.Open(path)
	if err != nil {
		return "", 0
	}
	defer file.Close()
	from := io.SeekStart
	if offset < 0 {
		from = io.SeekEnd
	}
	_, _ = file.Seek(offset, from) // a shorter log is read whole
	var read capture
	_, _ = io.Copy(&read, file)
	return read.log(), read.total
}
