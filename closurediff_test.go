package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func storePaths(hash string, names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, "/nix/store/"+strings.Repeat(hash, 32)+"-"+name)
	}
	return paths
}

func TestPackagesFromStorePaths(t *testing.T) {
	kept := storePaths("k", "bash-5.3")
	old := storePaths("a", "curl-8.1", "curl-8.1-bin", "zlib-1.3", "python3-3.12", "gone-1", "etc", "unit-40-eth0.network", "nixos-system-5800x-25.11")
	next := storePaths("b", "curl-8.2", "curl-8.2-man", "zlib-1.3", "python3-3.12", "python3-3.13", "xdg-utils-0-unstable-2025", "etc", "nixos-system-box-26.05")
	equal(t, "packages", string(compactJSON(comparePackages(append(old, kept...), append(next, kept...)))),
		`{"added":[{"name":"xdg-utils","version":"0-unstable-2025"}],"removed":[{"name":"gone","version":"1"}],`+
			`"changed":[{"name":"curl","old":"8.1","new":"8.2"},{"name":"python3","old":"3.12","new":"3.12, 3.13"}],"rebuilt":1}`)
}

func TestALargeUpgradeStaysSmall(t *testing.T) {
	var old, next []string
	files := map[string]changeKind{}
	for i := range 1500 {
		name := fmt.Sprint("a-rather-long-package-name-no", i)
		if files["/etc/systemd/system/"+name] = changeKind(i % 3); i < 1000 {
			old = append(old, storePaths("a", name+"-1.22.333")...)
		}
		if i >= 500 {
			next = append(next, storePaths("b", name+"-1.23.0")...)
		}
	}
	result := diffResult{Diff: clipMiddle(strings.Repeat("a: 1 → 2\n", 9000), maxDiffTextRunes)}
	result.Packages, result.Files = comparePackages(old, next), compareFiles(files)
	equal(t, "counts", []changeCounts{*result.Packages.Counts, *result.Files.Counts}, []changeCounts{{500, 500, 500}, {500, 500, 500}})
	if size := len(compactJSON(result)); size > 24_000 {
		t.Errorf("the envelope takes %d bytes", size)
	}
}

func TestChangedFiles(t *testing.T) {
	s := newSandbox(t)
	s.sh(`cd $NIX_STORE_DIR
		for n in 1 2; do
			mkdir -p $n-system/etc/systemd $n-units/multi-user.target.wants $n-home-manager-generation/home-files
			ln -s $PWD/$n-units $n-system/etc/systemd/system
			echo same >$n-same; ln -s $PWD/$n-same $n-system/etc/same
			echo $n >$n-units/web.service; ln -s ../web.service $n-units/multi-user.target.wants/
			echo "ExecStart=/setup $PWD/$n-home-manager-generation" >$n-units/home-manager-alice.service
			echo $n >$n-home-manager-generation/home-files/.zshrc
			mkdir -p $n-system/sw/bin; touch $n-system/sw/bin/ls $n-system/sw/bin/script$n
			mkdir $HOME/private$n; echo $n >$HOME/private$n/key; ln -s $HOME/private$n $n-system/etc/outside
			ln -s /proc/mounts $n-system/etc/mtab; ln -s loop $n-system/etc/loop
		done`)
	store := s.root + "/nix/store/"
	equal(t, "programs", changedPrograms(platforms[0], store+"1-system", store+"2-system"), programChanges{nameList{1, []string{"script2"}}, nameList{1, []string{"script1"}}})
	changed := compareFiles(s.app().changedFiles(platforms[0], store+"1-system", store+"2-system"))
	equal(t, "files", slices.Concat(changed.Added, changed.Removed, changed.Changed),
		[]string{"~alice/.zshrc", "/etc/outside", "/etc/systemd/system/home-manager-alice.service", "/etc/systemd/system/web.service"})
}
