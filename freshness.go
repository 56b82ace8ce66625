// Proving that Nix would see the same sources as before. It rests on change
// times, which the kernel sets on every write and no program can set back.

package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	maxWatchedFiles = 200_000
	// Two writes within one tick of the kernel's clock get the same change time.
	clockTick       = 11 * time.Millisecond
	coarseClockTick = 2 * time.Second
)

var errUnprovable = errors.New("the sources cannot be watched")

type digest [sha256.Size]byte

// stamp is the state of a flake's sources at one moment.
type stamp struct {
	files    []string // what Nix reads
	gitFiles []string // git's own, which say what files holds
	gitState string   // what they say: the commit and the index

	filesDigest, gitDigest digest
}

// takeStamp waits out the tick of the last write, so that any later one shows.
func (a *app) takeStamp(ctx context.Context, flake flakeRef) (*stamp, error) {
	for range 3 {
		s := &stamp{files: a.nixSettingsFiles()}
		began := time.Now()
		var err error
		if flake.inGit {
			err = a.addRepository(ctx, s, flake.root)
		} else {
			err = s.addTree(flake.root)
		}
		if err != nil || len(s.files) > maxWatchedFiles {
			return nil, errUnprovable
		}
		var newestFile, newestGit int64
		s.filesDigest, newestFile = digestStats(s.files)
		s.gitDigest, newestGit = digestStats(s.gitFiles)
		newest, tick := max(newestFile, newestGit), clockTick
		if newest%1e7 == 0 {
			tick = coarseClockTick
		}
		settled := time.Unix(0, newest).Add(tick)
		if settled.Before(began) {
			return s, nil
		}
		if time.Until(settled) > clockTick {
			break
		}
		time.Sleep(time.Until(settled))
	}
	return nil, errUnprovable
}

// untouched is true when nothing that the stamp watches has been written to.
func (s *stamp) untouched() bool {
	files, _ := digestStats(s.files)
	git, _ := digestStats(s.gitFiles)
	return files == s.filesDigest && git == s.gitDigest
}

// identity is equal for equal sources. It outlasts a `git status`, which
// rewrites the index without changing it.
func (s *stamp) identity() digest {
	return sha256.Sum256(append(s.filesDigest[:], s.gitState...))
}

func (a *app) nixSettingsFiles() []string {
	nix, _ := a.lookPath("nix")
	files := []string{
		realPath(nix), filepath.Join(a.root, "etc/nix/nix.conf"), filepath.Join(a.root, "etc/nix/nix.custom.conf"),
		filepath.Join(a.configHome, "nix/nix.conf"), filepath.Join(a.configHome, "git/config"), filepath.Join(a.home, ".gitconfig"),
	}
	return append(files, filepath.SplitList(a.env.get("NIX_USER_CONF_FILES"))...)
}

func (s *stamp) addTree(root string) error {
	return filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		s.files = append(s.files, path)
		if len(s.files) > maxWatchedFiles {
			return errUnprovable
		}
		return err
	})
}

func (a *app) addRepository(ctx context.Context, s *stamp, root string) error {
	listed := make(chan error, 1)
	var index string
	go func() {
		var err error
		index, err = a.output(ctx, "git", "-C", root, "ls-files", "-z", "--stage", "-v")
		listed <- err
	}()
	// Before the first commit this prints the folders and then fails.
	head, _ := a.output(ctx, "git", "-C", root, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir", "HEAD")
	dirs := splitLines(head)
	if err := <-listed; err != nil || len(dirs) < 2 || !filepath.IsAbs(dirs[0]) {
		return errUnprovable
	}
	own, common := dirs[0], dirs[1]
	branch, _ := os.ReadFile(filepath.Join(own, "HEAD"))
	s.gitState += head + string(branch) + index
	s.gitFiles = append(s.gitFiles, own+"/HEAD", own+"/index", own+"/reftable/tables.list", common+"/packed-refs", common+"/reftable/tables.list")
	if name, onBranch := strings.CutPrefix(strings.TrimSpace(string(branch)), "ref: "); onBranch {
		s.gitFiles = append(s.gitFiles, filepath.Join(common, name))
	}
	s.files = append(s.files, common+"/config", common+"/shallow", common+"/info/attributes", root+"/.gitattributes")

	for _, entry := range splitNUL(index) {
		details, name, _ := strings.Cut(entry, "\t")
		path := root + "/" + name
		s.files = append(s.files, path)
		if strings.Contains(details, " 160000 ") && exists(path+"/.git") {
			if err := a.addRepository(ctx, s, path); err != nil {
				return err
			}
		}
	}
	return nil
}

// digestStats also returns the newest change time. Files that are missing count
// as such, since creating one is a change.
func digestStats(files []string) (sum digest, newest int64) {
	const fields = 5
	records := make([]byte, 0, len(files)*fields*8)
	for _, path := range files {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) != nil {
			stat = syscall.Stat_t{}
		}
		changed := changeTime(&stat)
		newest = max(newest, changed)
		for _, field := range [fields]uint64{uint64(changed), uint64(stat.Size), stat.Ino, uint64(stat.Mode), uint64(len(path))} {
			records = binary.LittleEndian.AppendUint64(records, field)
		}
	}
	return sha256.Sum256(records), newest
}
