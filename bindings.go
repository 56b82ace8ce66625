// Finding where a file binds an option, however that is spelt. Nix reports only
// the file. Where the syntax leaves a doubt, there is no line.

package main

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	plainPriority = 100
	maxSites      = 200 // of one option in one file
)

var (
	namedPriorities = map[string]int{
		"mkVMOverride": 10, "mkForce": 50, "mkImageMediaOverride": 60, "mkDefault": 1000, "mkOptionDefault": 1500,
	}
	// These give the module system their last argument, perhaps on a condition.
	conditionalWrappers = []string{"mkIf", "optionalAttrs", "optionals", "optionalString"}
	plainWrappers       = []string{"mkOverride", "mkBefore", "mkAfter", "mkOrder"}
	moduleListNames     = []string{"modules", "sharedModules", "extraModules"}
)

// bindingSite is a place that may have made a definition.
type bindingSite struct {
	descent
	offset int
	value  *node // nil when the binding goes deeper than the option, or is inherited
}

// descent is what a search knows on its way down.
type descent struct {
	file        *nixFile
	rest        attrPath
	priority    int
	conditional bool
	computed    bool  // a key on the way is an expression
	inModule    bool  // `config` and `imports` have their meaning here
	definition  *node // bindings below one such node merge into one definition
}

type bindingSearch struct {
	files   nixFiles
	option  attrPath
	sites   []bindingSite
	visited map[visit]bool
	literal bool // for editing: every binding in the file itself, and none that a helper makes
	opaque  bool // the option may also come from something that cannot be read
}

type visit struct {
	node *node
	rest int
}

// findBindings tries the option's whole path first. A file that is imported
// into a submodule spells only the end of it.
func (f nixFiles) findBindings(path string, option, configuration attrPath) *bindingSearch {
	search := &bindingSearch{files: f, option: option, visited: map[visit]bool{}}
	if file := f.open(path); file != nil {
		modules := append(file.moduleLists(configuration, moduleListNames...), file.root)
		for skipped := 0; skipped < len(option) && search.sites == nil && !search.opaque; skipped++ {
			search.inModules(file, modules, option[skipped:])
		}
	}
	return search
}

func (s *bindingSearch) inModules(file *nixFile, modules []*node, rest attrPath) {
	for _, module := range modules {
		s.descend(module, descent{file: file, rest: rest, priority: plainPriority, inModule: true})
	}
}

// moduleLists are the lists that may hold modules written in place, less those
// of another configuration, such as nixosConfigurations.other.
func (f *nixFile) moduleLists(configuration attrPath, names ...string) (lists []*node) {
	var walk func(n *node, path attrPath)
	walk = func(n *node, path attrPath) {
		at := slices.IndexFunc(path, func(name string) bool { return strings.HasSuffix(name, "Configurations") })
		named := at >= 0 && at+1 < len(path) && path[at+1] != "" && !slices.Contains(names, path[at+1])
		switch {
		case named && !slices.Equal(path[at:at+2], configuration):
			return
		case len(path) > 0 && slices.Contains(names, path[len(path)-1]),
			named && n.kind == nodeList && n.parent.kind == nodeCall:
			lists, path = append(lists, n), path.child("")
		}
		for _, b := range n.bindings {
			if !b.inherited {
				walk(b.value, path.child(keyNames(b.keys)...))
			}
		}
		for _, child := range n.children {
			walk(child, path)
		}
	}
	walk(f.root, nil)
	return lists
}

func (s *bindingSearch) descend(n *node, d descent) {
	if s.visited[visit{n, len(d.rest)}] {
		return
	}
	s.visited[visit{n, len(d.rest)}] = true
	apart := d
	apart.definition = nil
	switch n.kind {
	case nodeSet:
		if d.definition == nil {
			d.definition = n
		}
		for _, b := range n.bindings {
			s.match(b, d)
		}
	case nodeParens, nodeLet, nodeWith, nodeAssert:
		s.descend(n.last(), d)
	case nodeFunction:
		d.inModule = true
		s.descend(n.last(), d)
	case nodeIf:
		apart.conditional = true
		s.descend(n.children[1], apart)
		s.descend(n.children[2], apart)
	case nodeList, nodeOperation:
		if n.text == "//" {
			s.descendUpdate(n.children, apart)
			break
		}
		for _, child := range n.children {
			s.descend(child, apart)
		}
	case nodeCall:
		s.descendCall(n, apart)
	case nodeName:
		if value := n.definedAs(); value != nil {
			s.descend(value, d)
		} else {
			s.giveUp(d)
		}
	case nodeSelect:
		s.giveUp(d)
	}
}

// giveUp notes an unreadable value, unless it stands for a whole module: that
// has a file of its own.
func (s *bindingSearch) giveUp(d descent) {
	s.opaque = s.opaque || !d.inModule
}

func (s *bindingSearch) descendCall(call *node, d descent) {
	name, arguments := call.callee(), call.children[1:]
	switch {
	case s.literal && !d.unwrap(call) && name != "mkMerge" && name != "recursiveUpdate":
	case !s.literal && name == "mkIf" && arguments[0].kind == nodeName && arguments[0].text == "false":
	case d.unwrap(call) || name == "mkMerge":
		s.descend(call.last(), d)
	case name == "recursiveUpdate":
		s.descendUpdate(arguments, d)
	case name == "import" && arguments[0].kind == nodePath && arguments[0].children == nil:
		if d.file = s.files.open(filepath.Join(filepath.Dir(d.file.path), arguments[0].text)); d.file != nil {
			d.inModule = true
			s.descend(d.file.root, d)
		}
	case (name == "genAttrs" || name == "mapAttrs") && len(arguments) == 2 && len(d.rest) > 1:
		d.rest, d.conditional, d.inModule = d.rest[1:], true, false
		function := arguments[0]
		if name == "genAttrs" {
			function = arguments[1]
		}
		s.descend(function, d)
	default:
		helper := call.children[0].definedAs()
		if helper == nil || helper.kind != nodeFunction {
			s.opaque = true
			return
		}
		for range arguments {
			if helper.kind == nodeFunction {
				helper = helper.last()
			}
		}
		s.descend(helper, d)
	}
}

// descendUpdate follows sets of which a later one overrides an earlier one.
func (s *bindingSearch) descendUpdate(sets []*node, d descent) {
	for _, set := range slices.Backward(sets) {
		known := len(s.sites)
		s.descend(set, d)
		if slices.ContainsFunc(s.sites[min(known, len(s.sites)):], func(site bindingSite) bool { return !site.conditional }) {
			return
		}
		d.conditional = d.conditional || s.opaque || len(s.sites) > known
	}
}

// unwrap takes in what a call such as mkIf or mkForce says of its last argument.
func (d *descent) unwrap(call *node) bool {
	name := call.callee()
	priority, named := namedPriorities[name]
	conditional := slices.Contains(conditionalWrappers, name)
	if name == "mkOverride" {
		priority, _ = strconv.Atoi(call.children[1].text) // 0 stands for unknown
	}
	if named || name == "mkOverride" {
		d.priority = priority
	}
	d.conditional = d.conditional || conditional
	return named || conditional || slices.Contains(plainWrappers, name)
}

func (s *bindingSearch) match(b binding, d descent) {
	for i, key := range b.keys {
		switch {
		case key.name == d.rest[0] || key.dynamic != nil:
			d.computed = d.computed || key.dynamic != nil
			d.conditional = d.conditional || d.computed
			d.rest = d.rest[1:]
			// A user's own Home Manager configuration is a whole module again.
			d.inModule = len(s.option)-len(d.rest) == 3 && s.option[0] == "home-manager"
		case d.inModule && key.name == "config":
			d.inModule = false
		case d.inModule && key.name == "imports":
			d.definition = nil
		default:
			return
		}
		if len(d.rest) == 0 {
			site := bindingSite{descent: d, offset: key.start}
			if i == len(b.keys)-1 && !b.inherited {
				site.value = b.value
			}
			s.found(site)
			return
		}
	}
	if b.inherited {
		s.giveUp(d)
	} else {
		s.descend(b.value, d)
	}
}

func (s *bindingSearch) found(site bindingSite) {
	if len(s.sites) == maxSites {
		s.opaque = true
		return
	}
	for site.value != nil && (site.value.isTransparent() || site.unwrap(site.value)) {
		site.value = site.value.last()
	}
	// In one set, a key that is spelt out rules out that a computed one is the same.
	sibling := func(other bindingSite) bool { return other.definition == site.definition }
	if !site.computed {
		s.sites = slices.DeleteFunc(s.sites, func(other bindingSite) bool { return sibling(other) && other.computed })
	}
	if !slices.ContainsFunc(s.sites, func(other bindingSite) bool { return sibling(other) && !other.computed }) {
		s.sites = append(s.sites, site)
	}
}

// sitesFor narrows the sites to those that can have made one definition. A
// priority of 0 or a nil value is unknown. One site that is left is certain.
func (s *bindingSearch) sitesFor(priority int, value json.RawMessage) []bindingSite {
	var equal, possible []bindingSite
	for _, site := range s.sites {
		same, known := literalEquals(site.value, value)
		switch outranked := priority != 0 && site.priority != 0 && site.priority != priority; {
		case known && !same, outranked && (len(s.sites) > 1 || site.priority != plainPriority):
		case known:
			equal = append(equal, site)
		case !site.conditional || !s.opaque:
			possible = append(possible, site)
		}
	}
	// An equal literal under a condition may be switched off, with another site at work.
	possible = append(possible, equal...)
	if len(equal) == 1 && !equal[0].conditional {
		return equal
	}
	slices.SortFunc(possible, func(a, b bindingSite) int { return a.offset - b.offset })
	return possible
}

func (s bindingSite) position() position { return s.file.position(s.offset) }

func (s bindingSite) line() int { return s.position().line }
