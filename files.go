// The few file operations that several subjects share.

package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	maxTreeDepth     = 32 // of links that are followed, or levels that are walked
	draftPrefix      = ".nix-agent-draft-"
	maxComparedBytes = 1 << 20
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// realPath is path without symlinks, or "" when it leads nowhere.
func realPath(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || path == "" {
		return ""
	}
	return resolved
}

// within reports whether path is dir or lies below it. Both must be clean.
func within(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// writeWithFolders makes missing folders, as private as the file.
func writeWithFolders(path string, content []byte, permissions fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), permissions|permissions&0o444>>2); err != nil {
		return err
	}
	return writeAtomically(path, content, permissions)
}

// writeAtomically leaves the old content or the new, whenever we are killed.
func writeAtomically(path string, content []byte, permissions fs.FileMode) error {
	draft, err := os.CreateTemp(filepath.Dir(path), draftPrefix+"*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Chmod(permissions), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// below keeps "" for what does not exist.
func below(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}

func pruneOlder(dir string, limit time.Time) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().Before(limit) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

// sameContent takes two missing files for the same, and two large ones for different.
func sameContent(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil || errB != nil {
		return errA != nil && errB != nil
	}
	if infoA.Size() != infoB.Size() || infoA.Mode() != infoB.Mode() || infoA.Size() > maxComparedBytes {
		return false
	}
	contentA, _ := os.ReadFile(a)
	contentB, _ := os.ReadFile(b)
	return bytes.Equal(contentA, contentB)
}
