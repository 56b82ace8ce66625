// Whether a system needs a boot to take effect.

package main

import (
	"path/filepath"
	"strings"
)

type rebootNeed struct {
	RebootRequired bool   `json:"reboot_required"`
	RebootReason   string `json:"reboot_reason,omitempty"`
}

// rebootNeedOf judges as NixOS's own automatic upgrade does, and also counts
// what only a boot applies.
func rebootNeedOf(links layout, system string) rebootNeed {
	booted := realPath(links.booted)
	if booted == "" || system == "" {
		return rebootNeed{}
	}
	var differing []string
	for _, part := range []string{"kernel", "initrd", "kernel-modules"} {
		if realPath(filepath.Join(booted, part)) != realPath(filepath.Join(system, part)) {
			differing = append(differing, part)
		}
	}
	for _, part := range []string{"kernel-params", "init-interface-version"} {
		if !sameContent(filepath.Join(booted, part), filepath.Join(system, part)) {
			differing = append(differing, part)
		}
	}
	if differing == nil {
		return rebootNeed{}
	}
	return rebootNeed{true, "changed since boot: " + strings.Join(differing, ", ")}
}
