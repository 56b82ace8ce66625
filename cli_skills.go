// nix-agent install-skill. A file is replaced only while it is still as we left
// it, which a hidden note of its hash beside it tells.

package main

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

//go:embed skills
var skillFiles embed.FS

func installSkillCommand() subcommand {
	return subcommand{
		name: "install-skill", operands: "HOST", summary: "Install the skills for " + strings.Join(harnessNames(), ", "),
		examples: []string{"nix-agent install-skill claude"},
		run: func(_ context.Context, a *app, line commandLine) (exitCode, error) {
			h, err := findHarness(line.operand(0))
			if err != nil {
				return exitUsage, err
			}
			code, out := exitOK, a.newPrinter(a.stdout)
			err = fs.WalkDir(skillFiles, "skills", func(name string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				content, _ := skillFiles.ReadFile(name)
				path := filepath.Join(a.skillsDir(h), strings.TrimPrefix(name, "skills/"))
				if err = installFile(path, content); err == nil {
					out.line("installed %s", path)
				} else if err == errEdited {
					code = exitFailed
					if err = installFile(path+".new", content); err == nil || err == errEdited {
						out.line("kept %s, which was edited. Merge %s.new into it, or delete both and run this again.", path, entry.Name())
						return nil
					}
				}
				return err
			})
			return code, err
		},
	}
}

var errEdited = errors.New("the file is not as it was installed")

func installFile(path string, content []byte) error {
	note := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".installed")
	if info, err := os.Lstat(path); err == nil {
		present, _ := os.ReadFile(path)
		installed, _ := os.ReadFile(note)
		switch isLink := !info.Mode().IsRegular(); {
		case isLink && string(present) == string(content):
			return nil
		case isLink, string(present) != string(content) && hashName(string(present)) != string(installed):
			return errEdited
		}
	}
	if err := writeWithFolders(path, content, 0o644); err != nil {
		return err
	}
	return writeAtomically(note, []byte(hashName(string(content))), 0o644)
}
