package main

import "syscall"

// childAttributes has the kernel stop a child even when we die of SIGKILL.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctim.Nano() }
