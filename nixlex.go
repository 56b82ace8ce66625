// The tokens of the Nix language. Strings and paths can hold expressions, so a
// token only opens them, and the parser reads on from there.

package main

import (
	"regexp"
	"strings"
)

type tokenKind int

const (
	tokenEnd tokenKind = iota
	tokenInvalid
	tokenName // an identifier or a keyword
	tokenNumber
	tokenURI
	tokenSearchPath
	tokenPathStart
	tokenSymbol
)

type token struct {
	kind       tokenKind
	start, end int
	text       string
}

var (
	nixNumber = regexp.MustCompile(`^(([1-9][0-9]*\.[0-9]*|0?\.[0-9]+)([Ee][+-]?[0-9]+)?|[0-9]+)`)
	// The longer of two symbols that begin alike comes first.
	nixSymbols = strings.Fields(`... ${ '' == != <= >= && || -> // ++ |> <| " { } [ ] ( ) ; : , . = ? @ ! + - * / < >`)
)

func isLetter(b byte) bool     { return 'a' <= b|0x20 && b|0x20 <= 'z' }
func isDigit(b byte) bool      { return '0' <= b && b <= '9' }
func isSchemeByte(b byte) bool { return isLetter(b) || isDigit(b) || b == '+' || b == '-' || b == '.' }
func isPathByte(b byte) bool   { return isSchemeByte(b) || b == '_' }
func isNameByte(b byte) bool   { return isLetter(b) || isDigit(b) || b == '_' || b == '\'' || b == '-' }
func isURIByte(b byte) bool    { return isPathByte(b) || strings.IndexByte("%/?:@&=$,!~*'", b) >= 0 }
func isInPath(b byte) bool     { return isPathByte(b) || b == '/' }

type lexer struct {
	source string
	// Any name may begin a path or a URI. Remembering where the last such run of
	// bytes ended keeps a.b.c.d… linear.
	pathRun, schemeRun byteRun
}

type byteRun struct{ start, end int }

func (l *lexer) at(offset int) byte {
	if offset < len(l.source) {
		return l.source[offset]
	}
	return 0
}

func (l *lexer) skip(offset int, belongs func(byte) bool) int {
	for offset < len(l.source) && belongs(l.source[offset]) {
		offset++
	}
	return offset
}

func (l *lexer) endOfRun(run *byteRun, offset int, belongs func(byte) bool) int {
	if offset < run.start || offset >= run.end {
		*run = byteRun{offset, l.skip(offset, belongs)}
	}
	return run.end
}

// skipBlank passes white space and comments. It stops at a comment with no end.
func (l *lexer) skipBlank(offset int) int {
	for {
		offset = l.skip(offset, func(b byte) bool { return b == ' ' || b == '\t' || b == '\n' || b == '\r' })
		rest := l.source[offset:]
		if strings.HasPrefix(rest, "#") {
			offset = l.skip(offset, func(b byte) bool { return b != '\n' && b != '\r' })
		} else if !strings.HasPrefix(rest, "/*") {
			return offset
		} else if length := strings.Index(rest[2:], "*/"); length >= 0 {
			offset += length + 4
		} else {
			return offset
		}
	}
}

func (l *lexer) tokenAt(offset int) token {
	start := l.skipBlank(offset)
	kind, end := l.classify(start)
	return token{kind, start, end, l.source[start:end]}
}

func (l *lexer) classify(start int) (kind tokenKind, end int) {
	rest, first := l.source[start:], l.at(start)
	slash := l.endOfRun(&l.pathRun, start, isPathByte)
	if first == '~' {
		slash = start + 1
	}
	switch {
	case rest == "":
		return tokenEnd, start
	case strings.HasPrefix(rest, "/*"):
		return tokenInvalid, start + 2
	case l.at(slash) == '/' && (isPathByte(l.at(slash+1)) || strings.HasPrefix(l.source[slash+1:], "${")):
		return tokenPathStart, slash + 1
	case isLetter(first) || first == '_':
		if colon := l.endOfRun(&l.schemeRun, start, isSchemeByte); l.at(colon) == ':' && isURIByte(l.at(colon+1)) {
			return tokenURI, l.skip(colon+1, isURIByte)
		}
		return tokenName, l.skip(start, isNameByte)
	case isDigit(first) || first == '.' && isDigit(l.at(start+1)):
		return tokenNumber, start + len(nixNumber.FindString(rest))
	case first == '<' && isPathByte(l.at(start+1)):
		if end := l.skip(start+1, isInPath); l.at(end) == '>' {
			return tokenSearchPath, end + 1
		}
	}
	for _, symbol := range nixSymbols {
		if symbol[0] == first && strings.HasPrefix(rest, symbol) {
			return tokenSymbol, start + len(symbol)
		}
	}
	return tokenInvalid, start + len(firstRunes(rest, 1))
}
