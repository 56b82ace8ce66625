// The commands of a switch or a rollback. A plan is made whole before any of it
// runs, so that the worker needs no flake.

package main

import (
	"slices"
	"strings"
)

type activationAction string

const (
	actionSwitch   activationAction = "switch"
	actionBoot     activationAction = "boot"
	actionRollback activationAction = "rollback"
)

// step holds spellings of one command. The next is tried if sudo refuses one.
type step [][]string

// try runs spellings until sudo lets one pass, and returns the last that it ran.
func (s step) try(run func(argv []string) (printed string)) (argv []string, refused *privilege) {
	for _, argv = range s {
		if refused = sudoRefusal(argv, run(argv)); refused == nil {
			break
		}
	}
	return argv, refused
}

type activationPlan struct {
	Action             activationAction `json:"action"`
	Target             string           `json:"target,omitempty"`
	System             string           `json:"system"` // what the profile is to hold
	Specialisation     string           `json:"specialisation,omitempty"`
	RollbackGeneration string           `json:"rollback_generation,omitempty"`
	Steps              []step           `json:"steps"`
	RestoreProfile     []string         `json:"restore_profile,omitempty"`
	OnDegraded         *activationPlan  `json:"on_degraded,omitempty"`
}

func (c *call) planSwitch(t *target, now machine, system string, action activationAction, backIfDegraded bool) (activationPlan, error) {
	plan := activationPlan{Action: action, Target: t.String(), System: system}
	switch {
	case action == actionBoot: // every specialisation gets a boot entry
	case exists(specialised(system, now.specialisation)):
		plan.Specialisation = now.specialisation
	default:
		c.addNote("The running specialisation " + now.specialisation + " is gone from the configuration, so its base takes over.")
	}
	activate, err := c.switchStep(t, string(plan.Action), plan.Specialisation)
	if err != nil {
		return plan, err
	}
	plan.Steps = []step{activate}

	plan.RollbackGeneration = now.rollbackTarget()
	running, _ := now.holding(now.running)
	if backIfDegraded && action != actionBoot {
		if running == nil {
			return plan, fail(statusNotApplicable, "what is running is in no generation, so there would be no way back to it",
				"Nothing was activated. Switch without rollback_on_degraded.")
		}
		back, err := c.planRollback(t.platform, now, *running, now.specialisation)
		plan.OnDegraded = &back
		return plan, err
	}
	return plan, nil
}

func (a *app) switchStep(t *target, verb, specialisation string) (step, error) {
	references := []string{t.String()}
	if t.privileged && t.flake.typed != t.flake.base && strings.HasPrefix(t.String(), t.flake.base) {
		// A sudoers rule names the folder as it was configured, link or not.
		references = append(references, t.flake.typed+strings.TrimPrefix(t.String(), t.flake.base))
	}
	var spellings step
	for _, reference := range references {
		argv := slices.Concat([]string{t.switcher, verb, "--flake", reference}, a.impureFlag())
		if specialisation != "" {
			argv = append(argv, "--specialisation", specialisation)
		}
		argv, err := a.asRoot(t.platform, argv)
		if err != nil {
			return nil, err
		}
		spellings = append(spellings, argv)
	}
	return spellings, nil
}

// planRollback needs no flake and no network: it only moves and runs links.
func (a *app) planRollback(p *platform, now machine, to generation, specialisation string) (activationPlan, error) {
	if !exists(specialised(to.Path, specialisation)) {
		specialisation = ""
	}
	plan := activationPlan{Action: actionRollback, System: to.Path, Specialisation: specialisation}
	plan.RollbackGeneration = now.rollbackTarget()
	profile := p.layout(a).profile
	for _, argv := range p.rollbackSteps(profile, to, specialisation) {
		argv, err := a.asRoot(p, argv)
		if err != nil {
			return plan, err
		}
		plan.Steps = append(plan.Steps, step{argv})
	}
	plan.RestoreProfile = a.restoreStep(p, now)
	return plan, nil
}

// restoreStep points the profile at the running generation, where that is a step of its own.
func (a *app) restoreStep(p *platform, now machine) (argv []string) {
	if running, _ := now.holding(now.running); running != nil {
		if steps := p.rollbackSteps(p.layout(a).profile, *running, ""); len(steps) > 1 {
			argv, _ = a.asRoot(p, steps[0])
		}
	}
	return argv
}
