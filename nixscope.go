//go:build !core

// What a name in a Nix file refers to, as far as its syntax tells.

package main

import (
	"slices"
	"strings"
)

// referenceOf spells out what a name refers to: `git` under `with pkgs;` is pkgs.git.
func referenceOf(n *node) string {
	switch {
	case n.kind == nodeSelect && len(n.children) == 1 && referenceOf(n.children[0]) != "":
		return referenceOf(n.children[0]) + "." + keyNames(n.keys).String()
	case n.kind != nodeName || slices.Contains([]string{"true", "false", "null"}, n.text):
		return ""
	case n.text != "pkgs" && !n.isBound(n.text):
		if scope := withScope(n); scope != "" {
			return scope + "." + n.text
		}
	}
	return n.text
}

// withScope is the innermost `with pkgs…;` around n, or "".
func withScope(n *node) string {
	for ; n.parent != nil; n = n.parent {
		if with := n.parent; with.kind == nodeWith && with.last() == n {
			if scope := referenceOf(with.children[0]); scope == "pkgs" || strings.HasPrefix(scope, "pkgs.") {
				return scope
			}
		}
	}
	return ""
}

func (n *node) isBound(name string) bool {
	scope, _ := n.binderOf(name)
	return scope != nil
}
