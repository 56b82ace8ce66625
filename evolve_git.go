//go:build !core

// commit, history and restore. A commit holds evolve's change alone, even where
// the user has work of their own in the same file.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

type commitArguments struct {
	targetArguments
	Message string `arg:"message" help:"instead of the suggested one"`
}

func commitChanges(ctx context.Context, c *call, arguments commitArguments) (envelope, error) {
	s, err := c.openPending(ctx, arguments.targetArguments)
	if err != nil {
		return nil, err
	}
	defer s.close()
	scratch, err := os.MkdirTemp("", "nix-agent")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)

	// The commit is made from an index of its own, so that staged work stays staged.
	apart := environment{"GIT_INDEX_FILE=" + scratch + "/index"}
	forCommit, forIndex := []string{"update-index", "--add"}, []string{"update-index", "--add"}
	for _, f := range s.Files {
		if sameText(f.Before, f.After()) {
			continue
		}
		committed, commitErr := s.entryWithChange(ctx, f, "HEAD:", scratch)
		staged, stageErr := s.entryWithChange(ctx, f, ":0:", scratch)
		if err := cmp.Or(commitErr, stageErr); err != nil {
			return nil, err
		}
		forCommit, forIndex = append(forCommit, "--cacheinfo", committed), append(forIndex, "--cacheinfo", staged)
	}
	err = each([][]string{{"read-tree", "HEAD"}, forCommit}, func(args []string) error { return c.changeGit(s.flake, apart, args...) })
	if err == nil {
		err = c.changeGit(s.flake, nil, forIndex...)
	}
	if err != nil {
		return nil, err
	}
	// After a kill the commit may be there already.
	if c.changeGit(s.flake, apart, "diff-index", "--cached", "--quiet", "HEAD") != nil {
		message := cmp.Or(arguments.Message, strings.Join(s.Subjects, "\n\n"), "Change the configuration")
		if err := c.changeGit(s.flake, apart, "commit", "--quiet", "--message="+message); err != nil {
			return nil, err
		}
	}
	made, _ := c.git(ctx, s.flake, "log", "-1", "--format=%h %s")
	result := &textResult{Text: "Committed " + plainText(made)}
	if s.AppliedFrom == "" {
		result.Note = "It is not active yet: run nix-agent apply."
	}
	return result, s.forget()
}

// entryWithChange is an index entry for a file as a commit or the index has it,
// with evolve's change merged in.
func (s *snapshot) entryWithChange(ctx context.Context, f snapshotFile, version, scratch string) (string, error) {
	theirs, _ := s.app.outputOf(ctx, gitIn(s.flake, "cat-file", "--filters", version+f.Path))
	var files []string
	for i, content := range []string{theirs, *cmp.Or(f.Before, new(string)), *f.After()} {
		files = append(files, fmt.Sprint(scratch, "/", i))
		if err := os.WriteFile(files[i], []byte(content), 0o600); err != nil {
			return "", err
		}
	}
	merged, err := s.app.outputOf(ctx, gitIn(s.flake, append([]string{"merge-file", "--stdout"}, files...)...))
	if err != nil {
		return "", fail(statusEditRefused, "evolve's change to "+f.Path+" cannot be told apart from uncommitted work there",
			"Nothing was changed. Commit that file with git yourself.")
	}
	store := gitIn(s.flake, "hash-object", "-w", "--stdin", "--path", f.Path)
	store.stdin = merged
	blob, err := s.app.outputOf(ctx, store)
	listed, _ := s.app.git(ctx, s.flake, "ls-tree", "HEAD", "--", f.Path)
	if version != "HEAD:" {
		listed, _ = s.app.git(ctx, s.flake, "ls-files", "--stage", "--", f.Path)
	}
	return cmp.Or(firstRunes(listed, 6), "100644") + "," + strings.TrimSpace(blob) + "," + f.Path, err
}

type historyResult struct {
	diagnosis
	Pending []string     `json:"pending,omitempty"` // files that evolve changed since
	Commits []pastCommit `json:"commits"`
	provenance
}

type pastCommit struct {
	Commit  string `json:"commit"`
	Date    string `json:"date"`
	Subject string `json:"subject"`
}

func history(ctx context.Context, c *call, arguments targetArguments) (envelope, error) {
	s, err := c.openSnapshot(ctx, arguments)
	if err != nil {
		return nil, err
	}
	defer s.close()
	result := &historyResult{}
	for _, f := range s.Files {
		result.Pending = append(result.Pending, f.Path)
	}
	log, err := c.git(ctx, s.flake, "log", "-30", "--no-show-signature", "--format=%h%x09%cs%x09%s", "--", s.flake.dir)
	for _, line := range splitLines(plainText(log)) {
		if fields := strings.SplitN(line, "\t", 3); len(fields) == 3 {
			result.Commits = append(result.Commits, pastCommit{fields[0], fields[1], fields[2]})
		}
	}
	return result, err
}

func (r *historyResult) print(out printer) {
	out.labelled(yellow, "not committed", strings.Join(r.Pending, ", "))
	var rows [][]string
	for _, past := range r.Commits {
		rows = append(rows, []string{out.paint(yellow, past.Commit), past.Date, past.Subject})
	}
	out.table("", rows)
}

type restoreArguments struct {
	Commit string `arg:"commit"`
	targetArguments
}

func restore(ctx context.Context, c *call, arguments restoreArguments) (envelope, error) {
	s, err := c.openSnapshot(ctx, arguments.targetArguments)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if len(s.Files) > 0 && s.canGoBack(ctx) == nil {
		return nil, fail(statusNotApplicable, "changes of evolve's are pending", "Commit, discard or undo them first.")
	}
	commit, err := c.git(ctx, s.flake, "rev-parse", "--verify", "--quiet", "--end-of-options", arguments.Commit+"^{commit}")
	if err != nil {
		return nil, fail(statusNotFound, fmt.Sprintf("there is no commit %q", arguments.Commit), "See nix-agent history.")
	}

	// The guards and the build come first, so that a refusal leaves no commit. The
	// working tree may be too broken to ask.
	past, err := c.activationTarget(arguments.targetArguments)
	if err != nil {
		return nil, err
	}
	past.flake.scheme, past.flake.query = "git+file:", strings.TrimPrefix(past.flake.query+"&rev="+commit, "&")
	if err := c.confirmHost(ctx, past); err != nil {
		return nil, err
	}
	if _, err := c.buildClosure(ctx, past); err != nil {
		return nil, err
	}
	if err := s.moveForwardTo(ctx, commit); err != nil {
		return nil, err
	}
	result, err := switchSystem(ctx, c, switchArguments{targetArguments: arguments.targetArguments})
	if err != nil || result.head().Status.isError() {
		c.addNote("The restoring commit was made; `nix-agent apply` tries the activation again.")
	}
	return result, err
}

// moveForwardTo adds a commit with an old one's files. A fast-forward carries
// uncommitted work along, and refuses where it would overwrite any.
func (s *snapshot) moveForwardTo(ctx context.Context, commit string) error {
	if _, err := s.app.git(ctx, s.flake, "diff", "--quiet", commit, "HEAD"); err == nil {
		return nil
	}
	subject, logErr := s.app.git(ctx, s.flake, "log", "-1", "--no-show-signature", "--format=Restore %h (%s)", commit)
	forward, err := s.app.git(ctx, s.flake, "commit-tree", "-p", "HEAD", "-m", subject, commit+"^{tree}")
	if err := errors.Join(logErr, err); err != nil {
		return err
	}
	if err := s.app.changeGit(s.flake, nil, "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", forward); err != nil {
		return err
	}
	return s.forget()
}

func (s *snapshot) names() string {
	var names []string
	for _, f := range s.Files {
		names = append(names, filepath.Join(s.flake.root, f.Path))
	}
	return strings.Join(names, ", ")
}
