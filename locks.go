// Locks between processes, and turns within one.

package main

import (
	"os"
	"syscall"
)

type heldLocks []*os.File

// release unlocks for every process that shares the files.
func (l heldLocks) release() {
	for _, file := range l {
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	}
	l.close()
}

func (l heldLocks) close() {
	for _, file := range l {
		file.Close()
	}
}
