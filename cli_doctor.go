// nix-agent doctor: is everything in place that the tools need? It changes nothing.

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
)

func doctorCommand() subcommand {
	return toolCommand(newTool("doctor", "", readsOnly, doctor), subcommand{
		name: "doctor", operands: "[FLAKE]", summary: "Check the setup, and say how to mend it",
		examples: []string{"nix-agent doctor"},
	}, operandsAre("flake_uri"))
}

type doctorResult struct {
	diagnosis
	Checks []setupCheck `json:"checks"`
	provenance
}

// setupCheck passed unless it has a fix.
type setupCheck struct {
	Name     string `json:"name"`
	Detail   string `json:"detail"`
	Fix      string `json:"fix,omitempty"`
	Optional bool   `json:"optional,omitempty"`
}

func (r *doctorResult) add(name, detail, fix string) {
	r.Checks = append(r.Checks, setupCheck{Name: name, Detail: detail, Fix: fix})
}

func (r *doctorResult) addOutcome(name, detail string, err error) {
	if err != nil {
		problem := asFailure(err)
		r.add(name, err.Error(), strings.Join(append([]string{strings.TrimPrefix(problem.Hint, "Nothing was activated. ")}, problem.Hosts...), " "))
	} else {
		r.add(name, detail, "")
	}
}

func doctor(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	p, err := c.platformFor(arguments.Mode)
	if err != nil {
		return nil, err
	}
	r := &doctorResult{}
	nixVersion, err := c.output(ctx, "nix", "--version")
	r.addOutcome("nix", firstLine(nixVersion), err)

	side := c.aside()
	t, err := side.resolveForActivation(ctx, arguments)
	r.addOutcome("flake", fmt.Sprintf("%s (%s)", side.ResolvedTarget, p.mode), err)
	switcher, switcherErr := c.lookPath(p.switcher)
	r.addOutcome(p.switcher, switcher, switcherErr)
	if p.privileged && err == nil && switcherErr == nil && os.Getuid() != 0 {
		c.checkSudo(ctx, t, r)
	}

	for _, l := range linters("") {
		if path, err := c.lookPath(l.argv[0]); err == nil {
			r.add(l.argv[0], path, "")
		} else {
			r.add(l.argv[0], "not installed, so lint leaves it out", "Install it, or install nix-agent from its flake, which brings it.")
			r.Checks[len(r.Checks)-1].Optional = true
		}
	}
	c.checkSystemd(ctx, p, r)
	if problems := count(r.Checks, func(check setupCheck) bool { return check.Fix != "" && !check.Optional }); problems > 0 {
		r.Status, r.Error, r.Hint = statusFailed, plural(problems, "problem"), "Apply each fix, and run it again."
	}
	return r, ctx.Err()
}

func (c *call) checkSudo(ctx context.Context, t *target, r *doctorResult) {
	now := readMachine(t.layout(c.app))
	activate, err := c.switchStep(t, string(actionSwitch), now.specialisation)
	steps := []step{activate}
	if t.boots && err == nil {
		for _, verb := range []string{string(actionBoot), "dry-activate"} {
			more, _ := c.switchStep(t, verb, "")
			steps = append(steps, more)
		}
	}
	if current := now.current(); current != nil && err == nil {
		var back activationPlan
		back, err = c.planRollback(t.platform, now, *current, now.specialisation)
		steps = append(steps, back.Steps...)
	}
	if err != nil {
		r.addOutcome("sudo", "", err)
		return
	}
	detail := "allows " + plural(len(steps), "command") + " without a password"
	for _, spellings := range steps {
		var verdict commandResult
		if !slices.ContainsFunc(spellings, func(argv []string) bool {
			// -k ignores a password that was typed lately; -ll lists the rule and runs nothing.
			verdict, _ = c.run(ctx, command{argv: slices.Concat([]string{"sudo", "-n", "-k", "-ll"}, argv[2:])})
			return verdict.ok() && (strings.Contains(verdict.stdout, "!authenticate") || !strings.Contains(verdict.stdout, "Sudoers entry"))
		}) {
			fix := fixEnableModule
			if refused := sudoRefusal(spellings[0], verdict.stderr); refused != nil {
				fix = refused.Fixes[0]
			}
			r.add("sudo", "no passwordless rule allows: "+shellLine(spellings[0][2:]...), fix)
			return
		}
		if !strings.Contains(verdict.stdout, "Sudoers entry") {
			detail = "allows " + plural(len(steps), "command") + "; this sudo does not say whether it would ask for a password"
		}
	}
	r.add("sudo", detail, "")
}

func (c *call) checkSystemd(ctx context.Context, p *platform, r *doctorResult) {
	probe := c.probeUnits(p.managers)
	for _, manager := range p.managers {
		if err := probe.failures[manager.name]; err != nil {
			fix := "Run nix-agent outside the container or sandbox that hides systemd."
			if manager.name == userManager.name {
				fix = "Log in with a session, or run: " + shellLine("loginctl", "enable-linger", c.user)
			}
			r.add(manager.name+" units", err.Error(), fix)
		} else {
			r.add(manager.name+" units", "their health can be checked", "")
		}
	}
	if p.privileged && len(p.managers) > 0 {
		if line, _ := c.output(ctx, "journalctl", "--system", "--lines=1", "--quiet", "--no-pager"); line == "" {
			r.add("journal", "cannot be read, so failed units come without their logs", `Add "systemd-journal" to users.users.`+attrPath{c.user}.String()+".extraGroups.")
		} else {
			r.add("journal", "can be read", "")
		}
	}
}

func (r *doctorResult) print(out printer) {
	var rows [][]string
	for _, check := range r.Checks {
		if check.Fix == "" {
			rows = append(rows, []string{out.paint(green, "ok"), check.Name, check.Detail})
			continue
		}
		mark := out.paint(red, "!!")
		if check.Optional {
			mark = out.paint(yellow, "--")
		}
		rows = append(rows, []string{mark, check.Name, check.Detail}, []string{"", "", out.paint(bold, "fix: ") + hintForPeople.Replace(check.Fix)})
	}
	out.table("", rows)
}
