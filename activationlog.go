// Parsers for what switch-to-configuration, Home Manager and nix-darwin print.

package main

import (
	"regexp"
	"slices"
	"strings"
)

type stage string

const (
	stageBuild          stage = "build"
	stagePrivilege      stage = "privilege"
	stageLock           stage = "lock"
	stageProfile        stage = "profile"
	stagePreSwitchCheck stage = "pre_switch_check"
	stageFileCollision  stage = "file_collision"
	stageBootloader     stage = "bootloader"
	stageNeedsReboot    stage = "needs_reboot"
	stageScript         stage = "activation_script"
	stageActivate       stage = "activate"

	successLogRunes = 2000
	userUnitPrefix  = "user:"
	hintInhibited   = "This change is unsafe on a running system. Call switch with boot=true, and have the user reboot."

	exitUnitsFailed = 4
	// The older nixos-rebuild exits with 1 whatever switch-to-configuration did.
	bashRebuildFailure = "error(s) occurred while switching to the new configuration"
)

var (
	unitListLine = regexp.MustCompile(`(?m)^(?:would )?(stop|start|restart|reload)(?:p?ing)?(?: \(post-activation\))? the following (user )?units: (.+)$`)
	newUnitsLine = regexp.MustCompile(`(?m)^the following (new) ()units were started: (.+)$`)
	homeUnitLine = regexp.MustCompile(`(?m)^(Stop|Start|Restart|Reload)p?ing( )units: (.+)$`)
	launchdLine  = regexp.MustCompile(`(?m)^(creating|reloading|removing) (user )?service (\S+)$`)

	activationBegan = regexp.MustCompile(`(?m)^(Checking switch inhibitors|stopping the following|activating the configuration|Starting Home Manager activation|setting up )`)
	failedUnitsLine = regexp.MustCompile(`(?m)^warning: the following (user )?units failed: (.+)$`)
	failedJobLine   = regexp.MustCompile(`(?m)^Failed to (?:start|restart|reload|stop) (user unit )?(\S+\.[a-z]+)(?::|$)`)
	failedUserLine  = regexp.MustCompile(`(?m)^warning: user activation for \S+ failed`)
	collidingFile   = regexp.MustCompile(`(?m)Existing file '(.+?)' would be clobbered`)
)

// stageSigns are tried in order, and the line that matches is the first error.
var stageSigns = []struct {
	pattern *regexp.Regexp
	stage   stage
	hint    string
}{
	{regexp.MustCompile(`(?m)^.*(Could not acquire lock|switch-to-configuration\.service was already loaded).*`), stageLock,
		"Another program was activating this machine. Wait for it, then call again."},
	{regexp.MustCompile(`(?m)^Pre-switch check 'switchInhibitors' failed`), stagePreSwitchCheck,
		hintInhibited},
	{regexp.MustCompile(`(?m)^(Pre-switch checks? .*failed|error: .*, aborting activation)`), stagePreSwitchCheck,
		"A check refused the activation; output says why."},
	{regexp.MustCompile(`(?m)^Existing file '.*' would be clobbered.*`), stageFileCollision,
		"colliding_files are the user's own. Ask before moving any of them, then call again."},
	{regexp.MustCompile(`(?m)^.*Failed to install bootloader.*`), stageBootloader,
		"The boot loader could not be updated; output says why. A full /boot is the usual cause."},
	{regexp.MustCompile(`(?m)^.*won't take effect until you reboot.*`), stageNeedsReboot,
		"The new system is set to boot. Have the user reboot."},
	{regexp.MustCompile(`(?m)^(Activation script snippet .* failed.*|Failed to run activate script.*)`), stageScript,
		"The system is partly activated. Mend the script and switch again, or roll back to rollback_generation."},
}

// changesNothing is true of stages at which the boot loader and the running
// system are as they were.
func (s stage) changesNothing() bool {
	return slices.Contains([]stage{stageBuild, stagePrivilege, stageLock, stageProfile, stagePreSwitchCheck, stageFileCollision, stageBootloader}, s)
}

// unitChanges name a user's units "user:NAME".
type unitChanges struct {
	Stopped   []string `json:"stopped,omitempty"`
	Started   []string `json:"started,omitempty"`
	Restarted []string `json:"restarted,omitempty"`
	Reloaded  []string `json:"reloaded,omitempty"`
	New       []string `json:"new,omitempty"`
}

func parseUnitChanges(log string) unitChanges {
	var u unitChanges
	lists := map[string]*[]string{
		"stop": &u.Stopped, "start": &u.Started, "restart": &u.Restarted, "reload": &u.Reloaded, "new": &u.New,
		"removing": &u.Stopped, "reloading": &u.Reloaded, "creating": &u.New,
	}
	for _, pattern := range []*regexp.Regexp{unitListLine, newUnitsLine, homeUnitLine, launchdLine} {
		for _, match := range pattern.FindAllStringSubmatch(log, -1) {
			list := lists[strings.ToLower(match[1])]
			for _, unit := range unitNames(match[2], match[3]) {
				// Every switch restarts this one.
				if unit != userUnitPrefix+"nixos-activation.service" && !slices.Contains(*list, unit) {
					*list = append(*list, unit)
				}
			}
		}
	}
	return u
}

func (u unitChanges) all() []string {
	return slices.Concat(u.Stopped, u.Started, u.Restarted, u.Reloaded, u.New)
}

func unitNames(userMark, list string) []string {
	names := strings.Split(strings.TrimSpace(list), ", ")
	if userMark != "" {
		for i := range names {
			names[i] = userUnitPrefix + names[i]
		}
	}
	return names
}

// unitsReportedFailing covers what systemd does not keep as failed: a reload,
// a dependency, another user's units.
func unitsReportedFailing(log string) []string {
	var units []string
	for _, pattern := range []*regexp.Regexp{failedUnitsLine, failedJobLine} {
		for _, match := range pattern.FindAllStringSubmatch(log, -1) {
			units = append(units, unitNames(match[1], match[2])...)
		}
	}
	explained := slices.ContainsFunc(units, func(unit string) bool { return strings.HasPrefix(unit, userUnitPrefix) })
	if !explained && failedUserLine.MatchString(log) {
		units = append(units, userUnitPrefix+"nixos-activation.service")
	}
	return units
}

func collidingFiles(log string) []string {
	var files []string
	for _, match := range collidingFile.FindAllStringSubmatch(log, -1) {
		if !slices.Contains(files, match[1]) {
			files = append(files, match[1])
		}
	}
	return fitting(files, 4096)
}

func logTail(log string) (tail string, truncated bool) {
	tail = lastRunes(log, successLogRunes)
	if _, wholeLines, found := strings.Cut(tail, "\n"); found && len(tail) < len(log) {
		tail = wholeLines
	}
	return tail, len(tail) < len(log)
}
