// A syntax tree for the whole Nix language. Every node keeps its byte span, so
// that a file can be pointed into, or edited without being printed again.

package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	maxNixNesting = 2000
	maxNixTokens  = 1_000_000 // each may take a node
)

type nodeKind int

const (
	nodeName      nodeKind = iota // text
	nodeNumber                    // text
	nodeString                    // text is its value, unless it has children: the interpolations
	nodeIndented                  // children: the interpolations
	nodePath                      // text as written; children: the interpolations
	nodeList                      // children
	nodeSet                       // bindings; text is "rec" or ""
	nodeLet                       // bindings; children: the body
	nodeFunction                  // keys: the parameters; children: their defaults, then the body
	nodeCall                      // children: the function, then the arguments
	nodeSelect                    // keys; children: the set, then any default
	nodeHas                       // keys; children: the set
	nodeOperation                 // text is the operator; children: one operand or more
	nodeIf                        // children: the condition and both branches
	nodeWith                      // children: the scope and the body
	nodeAssert                    // children: the condition and the body
	nodeParens                    // children
)

type span struct{ start, end int }

type node struct {
	kind nodeKind
	span
	text     string
	children []*node
	keys     []attrKey
	bindings []binding
	parent   *node
}

// attrKey is a name, or an expression that computes one.
type attrKey struct {
	span
	name    string
	dynamic *node
}

// binding is `keys = value;`. Each name of an `inherit` is one too, spanning the
// whole statement, with the set that it comes from, if any, as its value.
type binding struct {
	span
	keys      []attrKey
	value     *node
	inherited bool
}

func (n *node) last() *node { return n.children[len(n.children)-1] }

type nixSyntaxError struct {
	line, column int
	problem      string
}

func (e nixSyntaxError) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.line, e.column, e.problem)
}

// operatorLevels runs from the loosest binding to the tightest.
var operatorLevels = map[string]int{
	"|>": 1, "<|": 1, "->": 2, "||": 3, "&&": 4, "==": 5, "!=": 5, "<": 6, ">": 6, "<=": 6, ">=": 6,
	"//": 7, "+": 9, "-": 9, "*": 10, "/": 10, "++": 11, "?": 12,
}

var prefixLevels = map[string]int{"!": 8, "-": 13}

// parser stops at its first error: from there on every token is the end.
type parser struct {
	lexer
	token   token
	lastEnd int
	depth   int
	tokens  int
	err     error
}

func parseNix(source string) (*node, error) {
	p := &parser{lexer: lexer{source: source}}
	switch {
	case len(source) > maxSourceBytes:
		return nil, fmt.Errorf("the file is larger than %d MiB", maxSourceBytes>>20)
	case strings.HasPrefix(source, byteOrderMark):
		return nil, nixSyntaxError{1, 1, "the file begins with a byte-order mark, which Nix refuses"}
	case strings.HasPrefix(source, "\xff\xfe"), strings.HasPrefix(source, "\xfe\xff"):
		return nil, nixSyntaxError{1, 1, "the file is UTF-16, which Nix refuses"}
	}
	p.resume(0)
	root := p.expression()
	if p.token.kind != tokenEnd {
		p.unexpected("the end of the file")
	}
	if p.err != nil {
		return nil, p.err
	}
	root.walk(func(n *node) {
		n.eachChild(func(child *node) { child.parent = n })
	})
	return root, nil
}

func (n *node) eachChild(visit func(*node)) {
	visitKeys := func(keys []attrKey) {
		for _, key := range keys {
			if key.dynamic != nil {
				visit(key.dynamic)
			}
		}
	}
	visitKeys(n.keys)
	for i, b := range n.bindings {
		visitKeys(b.keys)
		if b.value != nil && (i == 0 || n.bindings[i-1].value != b.value) {
			visit(b.value)
		}
	}
	for _, child := range n.children {
		visit(child)
	}
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	n.eachChild(func(child *node) { child.walk(visit) })
}

// lineAndColumn counts from 1, with the column in bytes, as Nix does.
func lineAndColumn(source string, offset int) (line, column int) {
	before := source[:offset]
	line = 1 + strings.Count(before, "\n") + strings.Count(before, "\r") - strings.Count(before, "\r\n")
	return line, offset - strings.LastIndexAny(before, "\r\n")
}

func (p *parser) resume(offset int) {
	p.tokens++
	if p.tokens > maxNixTokens {
		p.failAt(offset, fmt.Sprintf("more than %d tokens", maxNixTokens))
	}
	if p.err == nil {
		p.lastEnd, p.token = offset, p.tokenAt(offset)
	}
}

func (p *parser) advance() token {
	taken := p.token
	p.resume(taken.end)
	return taken
}

func (p *parser) accept(text string) bool {
	if p.token.text != text {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.unexpected("'" + text + "'")
	}
}

func (p *parser) unexpected(wanted string) {
	found := "end of file"
	if p.token.kind != tokenEnd {
		found = fmt.Sprintf("%q", clipEnd(p.token.text, 40))
	}
	p.failAt(p.token.start, "unexpected "+found+", expecting "+wanted)
}

func (p *parser) failAt(offset int, problem string) {
	if p.err == nil {
		line, column := lineAndColumn(p.source, offset)
		p.err, p.token = nixSyntaxError{line, column, problem}, token{start: len(p.source), end: len(p.source)}
	}
}

// descend counts one level, which lasts until the caller restores the depth.
func (p *parser) descend() (depthBefore int) {
	p.depth++
	if p.depth > maxNixNesting {
		p.failAt(p.token.start, fmt.Sprintf("nested more than %d levels deep", maxNixNesting))
	}
	return p.depth - 1
}

func (p *parser) restore(depth int) { p.depth = depth }

func (p *parser) finish(start int, n node) *node {
	n.span = span{start, max(start, p.lastEnd)}
	return &n
}

func isIdentifier(t token) bool {
	return t.kind == tokenName && !slices.Contains(nixKeywords, t.text)
}

func (p *parser) expression() *node {
	defer p.restore(p.descend())
	start := p.token.start
	then := func(closing string) *node {
		defer p.expect(closing)
		return p.expression()
	}
	switch {
	case p.startsFunction():
		return p.function()
	case p.accept("assert"):
		return p.finish(start, node{kind: nodeAssert, children: []*node{then(";"), p.expression()}})
	case p.accept("with"):
		return p.finish(start, node{kind: nodeWith, children: []*node{then(";"), p.expression()}})
	case p.accept("if"):
		return p.finish(start, node{kind: nodeIf, children: []*node{then("then"), then("else"), p.expression()}})
	case p.token.text == "let" && p.tokenAt(p.token.end).text != "{":
		p.advance()
		return p.finish(start, node{kind: nodeLet, bindings: p.bindings("in"), children: []*node{p.expression()}})
	}
	return p.operation(0)
}

func (p *parser) startsFunction() bool {
	if p.token.text != "{" && !isIdentifier(p.token) {
		return false
	}
	second := p.tokenAt(p.token.end)
	if p.token.text != "{" {
		return second.text == ":" || second.text == "@"
	}
	switch third := p.tokenAt(second.end).text; {
	case second.text == "}":
		return third == ":" || third == "@"
	case isIdentifier(second):
		return third == "," || third == "?" || third == "}"
	}
	return second.text == "..."
}

func (p *parser) function() *node {
	start, n := p.token.start, node{kind: nodeFunction}
	parameter := func() {
		if !isIdentifier(p.token) {
			p.unexpected("a parameter")
		}
		name := p.advance()
		n.keys = append(n.keys, attrKey{span: span{name.start, name.end}, name: name.text})
	}
	named := p.token.text != "{"
	if named {
		parameter()
	}
	if !named || p.accept("@") {
		for p.expect("{"); p.token.text != "}" && !p.accept("..."); {
			parameter()
			if p.accept("?") {
				n.children = append(n.children, p.expression())
			}
			if !p.accept(",") {
				break
			}
		}
		p.expect("}")
		if !named && p.accept("@") {
			parameter()
		}
	}
	p.expect(":")
	n.children = append(n.children, p.expression())
	return p.finish(start, n)
}

// operation reads operators that bind tighter than level. A chain of one
// operator is one node, so its length costs no depth.
func (p *parser) operation(level int) *node {
	defer p.restore(p.depth)
	start := p.token.start
	var left *node
	if prefix := p.token.text; prefixLevels[prefix] > 0 {
		p.advance()
		p.descend()
		operand := p.operation(prefixLevels[prefix])
		left = p.finish(start, node{kind: nodeOperation, text: prefix, children: []*node{operand}})
	} else {
		left = p.call()
	}
	for p.token.kind == tokenSymbol && operatorLevels[p.token.text] > level {
		p.descend()
		operator := p.token.text
		if p.accept("?") {
			left = p.finish(start, node{kind: nodeHas, keys: p.attrKeys(), children: []*node{left}})
			continue
		}
		operands := []*node{left}
		for p.accept(operator) {
			operands = append(operands, p.operation(operatorLevels[operator]))
		}
		left = p.finish(start, node{kind: nodeOperation, text: operator, children: operands})
	}
	return left
}

func (p *parser) call() *node {
	parts := []*node{p.selection()}
	for p.startsOperand() {
		parts = append(parts, p.selection())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return p.finish(parts[0].start, node{kind: nodeCall, children: parts})
}

func (p *parser) startsOperand() bool {
	switch p.token.kind {
	case tokenName:
		return isIdentifier(p.token) || p.token.text == "rec" || p.token.text == "let"
	case tokenSymbol:
		return slices.Contains([]string{`"`, "''", "(", "[", "{"}, p.token.text)
	}
	return p.token.kind != tokenEnd && p.token.kind != tokenInvalid
}

func (p *parser) selection() *node {
	defer p.restore(p.descend())
	subject := p.operand()
	if !p.accept(".") {
		return subject
	}
	n := node{kind: nodeSelect, keys: p.attrKeys(), children: []*node{subject}}
	if p.accept("or") {
		n.children = append(n.children, p.selection())
	}
	return p.finish(subject.start, n)
}

func (p *parser) operand() *node {
	first := p.token
	switch {
	case !p.startsOperand():
		p.unexpected("a value")
		return p.finish(first.start, node{})
	case first.text == `"`:
		return p.quoted()
	case first.text == "''":
		return p.indented()
	case first.kind == tokenPathStart:
		return p.path()
	}
	p.advance()
	n := node{text: first.text}
	switch first.text {
	case "(":
		n = node{kind: nodeParens, children: []*node{p.expression()}}
		p.expect(")")
	case "[":
		for n = (node{kind: nodeList}); p.err == nil && !p.accept("]"); {
			n.children = append(n.children, p.selection())
		}
	case "{":
		n = node{kind: nodeSet, bindings: p.bindings("}")}
	case "rec", "let": // `let { body = …; }` is an old form that Nix still reads
		p.expect("{")
		n = node{kind: nodeSet, text: "rec", bindings: p.bindings("}")}
	default:
		n.kind = map[tokenKind]nodeKind{tokenNumber: nodeNumber, tokenURI: nodeString, tokenSearchPath: nodePath}[first.kind]
	}
	return p.finish(first.start, n)
}

func (p *parser) bindings(closing string) (bindings []binding) {
	for p.err == nil && !p.accept(closing) {
		start, from := p.token.start, len(bindings)
		if p.accept("inherit") {
			var source *node
			if p.token.text == "(" {
				source = p.selection()
			}
			for p.err == nil && p.token.text != ";" {
				bindings = append(bindings, binding{keys: []attrKey{p.attrKey()}, value: source, inherited: true})
			}
		} else {
			keys := p.attrKeys()
			p.expect("=")
			bindings = append(bindings, binding{keys: keys, value: p.expression()})
		}
		p.expect(";")
		for i := range bindings[from:] {
			bindings[from+i].span = span{start, p.lastEnd}
		}
	}
	return bindings
}

func (p *parser) attrKeys() []attrKey {
	keys := []attrKey{p.attrKey()}
	for p.accept(".") {
		keys = append(keys, p.attrKey())
	}
	return keys
}

func (p *parser) attrKey() attrKey {
	first := p.token
	var key attrKey
	switch {
	case isIdentifier(first):
		key.name = p.advance().text
	case first.text == `"`:
		key.dynamic = p.quoted()
	case first.text == "${":
		var end int
		key.dynamic, end = p.interpolation(first.start)
		p.resume(end)
	default:
		p.unexpected("an attribute name")
	}
	if d := key.dynamic; d != nil && d.kind == nodeString && d.children == nil {
		key.name, key.dynamic = d.text, nil
	}
	key.span = span{first.start, max(first.start, p.lastEnd)}
	return key
}

// interpolation reads ${…} at offset. It does not look past the closing brace,
// since what follows may be no Nix.
func (p *parser) interpolation(offset int) (inner *node, end int) {
	p.resume(offset + len("${"))
	inner = p.expression()
	if p.token.text != "}" {
		p.unexpected("'}'")
	}
	return inner, p.token.end
}

func (p *parser) quoted() *node {
	start, n := p.token.start, node{kind: nodeString}
	var value []byte
	for at := p.token.end; at < len(p.source); {
		switch rest := p.source[at:]; {
		case rest[0] == '"':
			p.resume(at + 1)
			n.text = string(value)
			return p.finish(start, n)
		case rest[0] == '\\':
			value, at = append(value, unescapeNixByte(p.at(at+1))), at+2
		case strings.HasPrefix(rest, "$$"):
			value, at = append(value, "$$"...), at+2
		case strings.HasPrefix(rest, "${"):
			inner, end := p.interpolation(at)
			n.children, at = append(n.children, inner), end
		case strings.HasPrefix(rest, "\r\n"):
			at++
		default:
			value, at = append(value, rest[0]), at+1
		}
	}
	p.failAt(start, "this string never ends")
	return p.finish(start, n)
}

func (p *parser) indented() *node {
	start, n := p.token.start, node{kind: nodeIndented}
	for at := p.token.end; at < len(p.source); {
		switch rest := p.source[at:]; {
		case strings.HasPrefix(rest, `''\`):
			at += 4
		case strings.HasPrefix(rest, "'''"), strings.HasPrefix(rest, "''$"):
			at += 3
		case strings.HasPrefix(rest, "''"):
			p.resume(at + 2)
			return p.finish(start, n)
		case strings.HasPrefix(rest, "$$"):
			at += 2
		case strings.HasPrefix(rest, "${"):
			inner, end := p.interpolation(at)
			n.children, at = append(n.children, inner), end
		default:
			at++
		}
	}
	p.failAt(start, "this string never ends")
	return p.finish(start, n)
}

func (p *parser) path() *node {
	start, n := p.token.start, node{kind: nodePath}
	at := p.skip(p.token.end, isInPath)
	for strings.HasPrefix(p.source[at:], "${") {
		inner, end := p.interpolation(at)
		n.children, at = append(n.children, inner), p.skip(end, isInPath)
	}
	if n.text = p.source[start:at]; strings.HasSuffix(n.text, "/") {
		p.failAt(start, "this path ends in a slash")
	}
	p.resume(at)
	return p.finish(start, n)
}
