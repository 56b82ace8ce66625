package main

import (
	"fmt"
	"strings"
	"testing"
)

var (
	validNix = []string{
		"1", "1.5e3", ".5", "a-b'", `"a${b}c\"$${"`, "''a''${b}'''${c}''\\n''", "./a/b.nix", "~/a", "a/b", "./${a}/b${c}", "/${a}", "<nixpkgs/lib>",
		"https://example.org/a?b=c", "x:x", "x: x", "{ }: 1", "{ a, b ? 1, ... }@c: 1", "c@{ a, }: 1", "{ ... }: 1", "{ }", "rec { a.b.\"c\".${d} = 1; }",
		"{ inherit a \"b\"; inherit (c) d e; inherit; }", "let a = 1; in a", "let { body = 1; }", "with a; assert b; if c then d else e",
		"a.b or c d", "a ? b.c ? d", "!a && -b < c || d -> e", "a // b // c ++ d * e / f - g + h", "a<b", "[ a.b (c d) ./e \"f\" ]", "{ or = 1; }.or",
		"/* a */ 1 # b", "{\r\n\ta = \"日本語\"; # עברית\r\n}", "1 # a\r+ 2", "a - -b", "a + !b", `"${"${{ a = 1; }.a}"}"`,
	}
	invalidNix = []string{
		"", "{", "{ a = 1 }", "{ a; }", "[ 1", "\"a", "''a", "/* a", "./a/", "let a = 1;", "if a then b", "a b:", "{ a, a b }: 1", "1 +", "é", "a.", "{ if = 1; }",
		"\"${a\"", "(", ")", "\"\\",
	}
)

func TestNixSyntax(t *testing.T) {
	for _, source := range validNix {
		if _, err := parseNix(source); err != nil {
			t.Errorf("%q: %v", source, err)
		}
	}
	for _, source := range invalidNix {
		if _, err := parseNix(source); err == nil {
			t.Errorf("%q was accepted", source)
		}
	}
	_, err := parseNix("{\r\n  a = 1\r\n}")
	equal(t, "error", err.Error(), `line 3, column 1: unexpected "}", expecting ';'`)
}

func TestRealNixAgreesOnSyntax(t *testing.T) {
	s := newNixSandbox(t)
	for i, source := range append(validNix[:len(validNix):len(validNix)], invalidNix...) {
		s.write("case.nix", "with { }; "+source)
		if accepted := s.command("nix-instantiate", "--parse", "case.nix").Run() == nil; accepted != (i < len(validNix)) {
			t.Errorf("%q: Nix accepts it: %v", source, accepted)
		}
	}
}

func TestOperatorsBindAsInNix(t *testing.T) {
	var bracketed func(source string, n *node) string
	bracketed = func(source string, n *node) string {
		if n.kind != nodeOperation {
			return source[n.start:n.end]
		}
		var parts []string
		for _, child := range n.children {
			parts = append(parts, bracketed(source, child))
		}
		return "(" + n.text + " " + strings.Join(parts, " ") + ")"
	}
	const source = "!a.b == f x ++ c * d - e // g && h"
	equal(t, source, bracketed(source, must(parseNix(source))), "(&& (== (! a.b) (// (- (* (++ f x c) d) e) g)) h)")
}

func TestNestingIsLimitedAndLengthIsNot(t *testing.T) {
	for _, opening := range []string{"(", "[", "{a=", "a: ", "-", "! ", "\"${", "a.b or ", "a + b - ", "{a?", "if a then b else "} {
		if _, err := parseNix(strings.Repeat(opening, 100_000)); err == nil || !strings.Contains(err.Error(), "nested more than") {
			t.Errorf("%q: %v", opening, err)
		}
	}
	// Each would take minutes if it were quadratic.
	for _, piece := range []string{"a.", "a ++ ", "a+", "a ", "a<a "} {
		if _, err := parseNix(strings.Repeat(piece, 200_000) + "a"); err != nil {
			t.Errorf("%q: %v", piece, err)
		}
	}
}

func FuzzParseNix(f *testing.F) {
	for _, source := range append(invalidNix[:len(invalidNix):len(invalidNix)], validNix...) {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		root, err := parseNix(source)
		if err != nil {
			return
		}
		root.walk(func(n *node) {
			if n.start >= n.end || n.end > len(source) || n.parent != nil && (n.start < n.parent.start || n.end > n.parent.end) {
				t.Errorf("the span %v does not nest", n.span)
			}
		})
		nixFiles{"f": {"f", source, root}}.findBindings("f", attrPath{"a", "b"}, nil).sitesFor(plainPriority, []byte("1"))
	})
}

func TestBindingLines(t *testing.T) {
	// The line with "# here" made the definition a.b.c = 1. Without one, no line is certain.
	for _, source := range []string{
		"{\na.b.c = 1; # here\na.b.d = 1;\n}",
		"{ lib, ... }: let x = 1; in with lib; {\na = {\n\"b\" = {\nc = x; # here\n}; }; }",
		"{ options.a.b.c = mkOption { };\nconfig = lib.mkIf x {\na.b = mkMerge [ { d = 1; }\n{ c = 1; } # here\n]; }; }",
		"{ config = mkMerge [ (mkIf x { a.b.c = 2; })\n(mkIf y { a.b.c = 1; }) # here\n]; }",
		"{ config = mkMerge [ { a.b.c = mkDefault x; }\n{ a.b.c = y; } # here\n]; }",
		"let shared = {\nc = 1; # here\n}; in { a.b = shared // { d = 2; }; }",
		"{ c }: { a.b = {\ninherit c; # here\n}; }",
		"{ a.${name} = {\nc = 1; # here\n}; }",
		"{ a = lib.genAttrs names (name: {\nc = 1; # here\n}); }",
		"{ imports = [ ./other.nix inputs.x.module\n{ a.b.c = 1; } # here\n]; }",
		"{\nc = 1; # here\n}",
		"lib.recursiveUpdate { a.b.c = x; }\n{ a.b.c = y; } # here\n",
		"mkMerge [ { a.b.c = mkOverride 900 x; }\n{ a.b.c = y; } # here\n]",
		"{ specialisation.x.configuration.a.b.c = 1;\na.b.c = 1; # here\n}",
		"{\r\n\t# a.b.c = 1;\r\n\tx = \"a.b.c = 1;\";\r\n\ta.b.c = 1; # here\r\n}",
		"{ a.${x}.c = y;\na.b.c = z; # here\n}",
		"{ nixosConfigurations = { other = system { modules = [ { a.b.c = x; } ]; };\nbox = host [ { a.b.c = y; } ]; # here\n}; }",
		"let set = v: {\na.b.c = v; # here\n}; in mkMerge [ (set 1) (mkIf false { a.b.c = x; }) ]",
		"let base = { c = x; }; over = v: {\nc = v; # here\n}; in { a.b = base // over 1; }",
		"{ imports = [ (helpers.make 1) ]; b.c = x; }",
		"{ a.b = { c = x; } // helpers.make 1; }",
		"{ config = if x then { a.b.c = y; } else { a.b.c = z; }; }",
		"{ config = mkMerge [ (mkIf x { a.b.c = 1; }) (mkIf y { a.b.c = 1; }) ]; }",
		"{ config = mkMerge [ (mkIf x { a.b.c = y; }) (helper z) ]; }",
		"{ a.b = helper { c = 1; }; c = 1; }",
		"{ a.config.b.c = 1; }",
		"{ a.b.c = 2; }",
		"let x = x; in { a = x; }",
	} {
		sites := nixFiles{"f": {"f", source, must(parseNix(source))}}.findBindings("f", attrPath{"a", "b", "c"}, attrPath{"nixosConfigurations", "box"}).sitesFor(plainPriority, []byte("1"))
		got, want := 0, 0
		if len(sites) == 1 {
			got = sites[0].line()
		}
		if at := strings.Index(source, "# here"); at >= 0 {
			want, _ = lineAndColumn(source, at)
		}
		equal(t, fmt.Sprintf("%q", source), got, want)
	}
}
