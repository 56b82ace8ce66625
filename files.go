// The few file operations that several subjects share.

package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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
	draft, err := os.CreateTemp(filepath.Dir(path), ".nix-agent-*")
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
