// Reusing evaluation for as long as a flake's sources are provably the same. A
// resident stands for one state of one flake; any doubt sends a question to a
// `nix eval` of its own.

package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxResidents = 2
	// Behind an evaluation longer than this, a question stops waiting its turn.
	longestWait = 20 * time.Second
)

type residentPool struct {
	mutex      sync.Mutex
	residents  []*resident // the most recently used last
	stamping   turns       // by flake, so that a slow git holds up no other
	replBroken atomic.Bool // this Nix's repl cannot do the job
}

type resident struct {
	app      *app
	flake    flakeRef
	identity digest
	answers  answerCache
	stamp    atomic.Pointer[stamp]
	idle     *time.Timer
	turn     chan struct{} // held while the repl is at work

	mutex    sync.Mutex
	repl     *repl
	busy     bool
	retired  bool
	unlocked bool // the lock file is stale, so inputs may move unseen
	warnings []string
}

// residentFor returns nil when nothing may be reused.
func (a *app) residentFor(ctx context.Context, flake flakeRef) *resident {
	if a.evalIdle == 0 || a.impure || !flake.isWorkingTree() {
		return nil
	}
	flake.attr, flake.typed = "", ""
	done, err := a.residents.stamping.take(ctx, flake.String())
	if err != nil {
		return nil
	}
	defer done()

	r := a.residents.holding(flake)
	if r == nil || !r.stamp.Load().untouched() {
		s, err := a.takeStamp(ctx, flake)
		if ctx.Err() != nil {
			return nil // a cancelled git proves nothing either way
		}
		if r != nil && (err != nil || s.identity() != r.identity) {
			r.retire()
			r = nil
		}
		if err != nil {
			return nil
		}
		if r == nil {
			r = &resident{app: a, flake: flake, identity: s.identity(), turn: make(chan struct{}, 1)}
			r.answers, r.idle = a.newAnswerCache(flake, r.identity), time.AfterFunc(a.evalIdle, r.retire)
		}
		r.stamp.Store(s)
	}
	r.idle.Reset(a.evalIdle)
	a.residents.keep(r)
	return r
}

func (p *residentPool) holding(flake flakeRef) *resident {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, r := range p.residents {
		if r.flake == flake && !r.isRetired() {
			return r
		}
	}
	return nil
}

// keep makes room by retiring the resident that was used longest ago.
func (p *residentPool) keep(r *resident) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	others := slices.DeleteFunc(p.residents, func(other *resident) bool { return other == r || other.isRetired() })
	if len(others) == maxResidents {
		others[0].retire()
		others = others[1:]
	}
	p.residents = append(others, r)
}

func (p *residentPool) close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, r := range p.residents {
		r.retire()
	}
}

func (r *resident) answer(ctx context.Context, q question, progress func(string)) (reply, error) {
	if answer, found := r.answers.recall(q); found {
		return r.withAllWarnings(answer), nil
	}
	before := r.stamp.Load()
	answer, err := r.askRepl(ctx, q, progress)
	if errors.Is(err, errNoRepl) {
		answer, err = r.app.evaluateOnce(ctx, r.flake, q, progress)
	}
	if err != nil {
		return answer, err
	}
	if !answer.followUp && !before.untouched() {
		// Nix may have loaded the sources before, after or during that write.
		r.retire()
		return answer, nil
	}
	answer = r.withAllWarnings(answer)
	if answer.Answer != nil && !slices.ContainsFunc(answer.Warnings, isStaleLockWarning) {
		r.answers.remember(q, answer)
	}
	return answer, nil
}

// withAllWarnings makes up for the repl, which warns only once.
func (r *resident) withAllWarnings(answer reply) reply {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if slices.ContainsFunc(answer.Warnings, isStaleLockWarning) {
		r.unlocked = true
		r.stopIdleRepl()
		return answer
	}
	r.warnings = mergeWarnings(r.warnings, answer.Warnings)
	answer.Warnings = r.warnings
	return answer
}

func (r *resident) askRepl(ctx context.Context, q question, progress func(string)) (reply, error) {
	patience := time.NewTimer(longestWait)
	defer patience.Stop()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-patience.C:
		return reply{}, errNoRepl
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
	session, usable := r.borrow()
	if !usable {
		return reply{}, errNoRepl
	}
	defer func() { r.giveBack(session) }()

	ctx, cancel := context.WithTimeoutCause(ctx, r.app.commandTimeout, errTimeout)
	defer cancel()
	var answer reply
	var err error
	if session == nil {
		session, err = r.app.startRepl(ctx, r.flake)
	}
	if err == nil {
		answer, err = session.ask(ctx, q, progress)
	}
	if err == nil {
		return answer, nil
	}
	session.stop()
	session = nil
	if ctx.Err() != nil {
		return answer, r.app.interruption(ctx, "nix", "")
	}
	if errors.Is(err, errReplUnfit) {
		r.app.residents.replBroken.Store(true)
	}
	return reply{}, errNoRepl
}

func (r *resident) borrow() (session *repl, usable bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.busy = !r.retired && !r.unlocked && !r.app.residents.replBroken.Load()
	if r.busy {
		r.idle.Stop()
	}
	return r.repl, r.busy
}

func (r *resident) giveBack(session *repl) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.repl, r.busy = session, false
	if r.retired {
		r.stopIdleRepl()
	} else {
		r.idle.Reset(r.app.evalIdle)
	}
}

// retire lets a question that is under way finish.
func (r *resident) retire() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.retired = true
	r.stopIdleRepl()
}

func (r *resident) forget() {
	r.answers.clear()
	r.retire()
}

func (r *resident) isRetired() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.retired
}

func (r *resident) stopIdleRepl() {
	if !r.busy {
		r.repl.stop()
		r.repl = nil
	}
}
