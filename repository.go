//go:build !core

// The user's repository as the extras may touch it: inside it, with links
// resolved, and neither git's own files nor ignored ones.

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// pathInRepository resolves a name relative to the flake. The file need not exist.
func (a *app) pathInRepository(ctx context.Context, flake flakeRef, name string) (string, error) {
	refuse := func(why string) (string, error) {
		return "", refuseEdit(fmt.Sprintf("%q %s", clipEnd(name, 200), why), "Name a file of the configuration, relative to flake.nix.")
	}
	if !flake.isWorkingTree() || name == "" || strings.Contains(name, "\x00") {
		return refuse("is no file of a working copy")
	}
	if len(name) > maxReferenceBytes {
		return refuse(fmt.Sprintf("is longer than %d bytes", maxReferenceBytes))
	}
	existing, missing := filepath.Join(flake.dir, name), ""
	if filepath.IsAbs(name) {
		existing = filepath.Clean(name) // as the other tools print it
	}
	for _, err := os.Lstat(existing); err != nil; _, err = os.Lstat(existing) {
		existing, missing = filepath.Dir(existing), filepath.Join(filepath.Base(existing), missing)
	}
	path := below(realPath(existing), missing)
	if !within(flake.root, path) || path == flake.root {
		return refuse("is outside the repository")
	}
	if slices.Contains(strings.Split(strings.ToLower(path[len(flake.root):]), "/"), ".git") {
		return refuse("belongs to git")
	}
	if !flake.inGit {
		return path, nil
	}
	// Anything but 1 is an ignored file, or one that git will not judge, such as a submodule's.
	if verdict, err := a.run(ctx, gitIn(flake, "check-ignore", "--quiet", "--", path)); err != nil || verdict.exitCode != 1 {
		return refuse("is ignored by git, or lies in a submodule")
	}
	return path, nil
}

func gitIn(flake flakeRef, args ...string) command {
	return command{argv: append([]string{"git", "-C", flake.root}, args...)}
}

// git reads. A name is never taken for a pattern.
func (a *app) git(ctx context.Context, flake flakeRef, args ...string) (string, error) {
	output, err := a.outputOf(ctx, gitIn(flake, append([]string{"--literal-pathspecs"}, args...)...))
	return strings.TrimSuffix(output, "\n"), err
}

// changeGit lets git finish even if we are killed, so that it leaves no lock behind.
func (a *app) changeGit(flake flakeRef, env environment, args ...string) error {
	change := gitIn(flake, args...)
	change.env, change.outlivesUs = append(environment{"GIT_LITERAL_PATHSPECS=1"}, env...), true
	result, err := a.run(context.Background(), change)
	if err == nil && !result.ok() {
		refusal := fail(statusFailed, "git "+args[0]+" refused: "+firstLine(result.shown()), "Nothing was lost. Mend that, and run it again.")
		refusal.Output = result.shown()
		return refusal
	}
	return err
}
