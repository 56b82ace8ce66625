// Attribute paths are held as segments. Their text is parsed and written here
// alone, and is never evaluated.

package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const maxAttrBytes = 1024

type attrPath []string

var (
	nixIdentifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_'-]*$`)
	nixKeywords   = []string{"assert", "else", "if", "in", "inherit", "let", "rec", "then", "with"}
	nixEscaper    = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "${", `\${`, "\n", `\n`, "\r", `\r`, "\t", `\t`)
)

// nixString is the one place where text becomes part of a Nix expression.
func nixString(text string) string {
	return `"` + nixEscaper.Replace(text) + `"`
}

func parseAttrPath(text string) (attrPath, error) {
	if len(text) > maxAttrBytes {
		return nil, fmt.Errorf("it is longer than %d bytes", maxAttrBytes)
	}
	if strings.ContainsFunc(strings.TrimSpace(text), unicode.IsControl) {
		return nil, errors.New("it holds a control character")
	}
	var path attrPath
	for rest := strings.TrimSpace(text); ; rest = rest[1:] {
		segment, after, err := cutAttrSegment(rest)
		if err != nil {
			return nil, err
		}
		path, rest = append(path, segment), after
		if rest == "" {
			return path, nil
		}
		if rest[0] != '.' {
			return nil, fmt.Errorf("%q is not allowed outside quotes", firstRunes(rest, 1))
		}
	}
}

func cutAttrSegment(text string) (segment, rest string, err error) {
	if !strings.HasPrefix(text, `"`) {
		rest = strings.TrimLeftFunc(text, func(r rune) bool {
			return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_'-@+/", r)
		})
		if rest == text && (rest == "" || rest[0] == '.') {
			return "", "", errors.New("it has an empty name")
		}
		return text[:len(text)-len(rest)], rest, nil
	}
	var name []byte
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '"':
			return string(name), text[i+1:], nil
		case text[i] == '\\' && i+1 < len(text):
			i++
			name = append(name, unescapeNixByte(text[i]))
		default:
			name = append(name, text[i])
		}
	}
	return "", "", errors.New("a quote is not closed")
}

func unescapeNixByte(escaped byte) byte {
	if i := strings.IndexByte("nrt", escaped); i >= 0 {
		return "\n\r\t"[i]
	}
	return escaped
}

// String writes the path as it would stand in a Nix file.
func (p attrPath) String() string {
	segments := make([]string, len(p))
	for i, name := range p {
		if !nixIdentifier.MatchString(name) || slices.Contains(nixKeywords, name) {
			name = nixString(name)
		}
		segments[i] = name
	}
	return strings.Join(segments, ".")
}

func (p attrPath) child(names ...string) attrPath {
	return slices.Concat(p, names)
}
