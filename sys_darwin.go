package main

import "syscall"

// macOS has no signal for a parent's death: there a child of a killed server
// ends when it next touches its pipes.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctimespec.Nano() }
