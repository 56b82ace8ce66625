//go:build !core

// The part of the runner that only rigs need.

package main

import (
	"os/exec"
	"syscall"
)

// become replaces this process, and returns only an error.
func become(argv []string, env environment) error {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, argv, (&exec.Cmd{Env: env}).Environ())
}
