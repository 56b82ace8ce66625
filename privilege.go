// Running as root. Every privileged argv is made by asRoot, and a refusal is
// explained with its own fix.

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type privilegeCause string

const (
	causeNoRule     privilegeCause = "password_required"
	causeDenied     privilegeCause = "not_allowed"
	causeSandboxed  privilegeCause = "no_new_privileges"
	causeNotSetuid  privilegeCause = "sudo_not_setuid"
	fixEnableModule                = "Set programs.nix-agent.privilegedAutomation, then have the user run `nix-agent bootstrap-rebuild` once."
	fixRunByHand                   = "Or have the user run command_form in a terminal."
)

type privilege struct {
	Cause       privilegeCause `json:"cause"`
	Detail      string         `json:"detail"`
	CommandForm string         `json:"command_form"`
	Fixes       []string       `json:"fixes"`
}

// Each pattern holds sudo's wording, then that of sudo-rs.
var sudoRefusals = []struct {
	pattern *regexp.Regexp
	cause   privilegeCause
	fixes   []string
}{
	{regexp.MustCompile(`(?m)^sudo(-rs)?: .*"no new privileges" flag is set.*`), causeSandboxed,
		[]string{"Have the user start this server outside the host's sandbox; no sudoers rule helps inside it.", fixRunByHand}},
	{regexp.MustCompile(`(?m)^sudo(-rs)?: .*(must be owned by uid 0|effective uid is not 0).*`), causeNotSetuid,
		[]string{"Have the user put the setuid sudo (/run/wrappers/bin on NixOS) first on PATH, outside any user namespace.", fixRunByHand}},
	{regexp.MustCompile(`(?m)^(Sorry, user .* (is not allowed to execute|may not run sudo)|\S+ is not in the sudoers file|sudo(-rs)?: I'm sorry .*I'm afraid I can't do that).*`), causeDenied,
		[]string{"Have an administrator set programs.nix-agent.privilegedAutomation.user to this user, or run command_form."}},
	{regexp.MustCompile(`(?m)^sudo(-rs)?: (a password is required|a terminal is required|interactive authentication is required).*`), causeNoRule,
		[]string{fixEnableModule, fixRunByHand}},
}

// sudoRefusal is nil unless sudo refused argv, in which case nothing ran.
func sudoRefusal(argv []string, log string) *privilege {
	// Past sudo's own few lines, such words come from the command.
	if len(argv) < 3 || argv[0] != "sudo" || strings.Count(log, "\n") > 4 {
		return nil
	}
	for _, refusal := range sudoRefusals {
		if detail := refusal.pattern.FindString(log); detail != "" {
			return &privilege{refusal.cause, detail, byHand(argv), refusal.fixes}
		}
	}
	return nil
}

// byHand is an argv of asRoot's as a person runs it, with sudo free to ask.
func byHand(argv []string) string { return shellLine(slices.Concat(argv[:1], argv[2:])...) }

func (p *privilege) failure() *failure {
	refused := fail(statusFailed, "", "Calling again will not help; see privilege.fixes.")
	refused.Stage, refused.FirstError, refused.Privilege = stagePrivilege, p.Detail, p
	return refused
}

// asRoot is argv under sudo, where the platform needs that.
func (a *app) asRoot(p *platform, argv []string) ([]string, error) {
	program, err := a.lookPath(argv[0])
	if err != nil || !p.privileged {
		return argv, err
	}
	if !filepath.IsAbs(argv[0]) {
		// Rules name the system's own programs, whatever a shell has put before them.
		if own := filepath.Join(p.layout(a).running, p.programDir, argv[0]); exists(own) {
			program = own
		}
		program = sudoersPath(program)
	}
	_, err = a.lookPath("sudo")
	return slices.Concat([]string{"sudo", "-n", program}, argv[1:]), err
}

// sudoersPath is the store path by which rules name a program. Links are
// followed only while the name stays: nix-env is a link to nix, which acts on
// the name that it is called by.
func sudoersPath(path string) string {
	for range maxTreeDepth {
		path = filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
		next, err := os.Readlink(path)
		if err != nil || filepath.Base(next) != filepath.Base(path) {
			break
		}
		if !filepath.IsAbs(next) {
			next = filepath.Join(filepath.Dir(path), next)
		}
		path = next
	}
	return path
}
