// The size guard: a value too large to show becomes its names, or its length
// and head, and stays near the same limit.

package main

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

const maxValueBytes = 2048

// rendered comes from nix/render.nix: a value, or the names of a large set.
type rendered struct {
	Value json.RawMessage `json:"value"`
	Names []string        `json:"names"`
}

type shownValue struct {
	Value     json.RawMessage `json:"value,omitempty"`
	Truncated bool            `json:"truncated,omitempty"`
}

type (
	setOutline struct {
		AttrCount int      `json:"attr_count"`
		AttrNames []string `json:"attr_names"`
	}
	sequenceOutline[T any] struct {
		Length int `json:"length"`
		Head   T   `json:"head"`
	}
)

func (r rendered) shown(room int) shownValue {
	value := withoutEscapes(r.Value)
	if r.Names == nil && len(value) <= room {
		return shownValue{Value: value}
	}
	const outlineBytes = 40
	room -= outlineBytes
	var list []json.RawMessage
	var set map[string]json.RawMessage
	var text string
	switch {
	case r.Names != nil:
		value = compactJSON(setOutline{len(r.Names), fitting(r.Names, room)})
	case json.Unmarshal(value, &set) == nil:
		return rendered{Names: keysOf(set)}.shown(room + outlineBytes)
	case json.Unmarshal(value, &list) == nil:
		value = compactJSON(sequenceOutline[[]json.RawMessage]{len(list), fitting(list, room)})
	case json.Unmarshal(value, &text) == nil:
		head := firstRunes(text, room)
		for size := len(compactJSON(head)); size > room && head != ""; size = len(compactJSON(head)) {
			head = firstRunes(head, utf8.RuneCountInString(head)*room/size)
		}
		value = compactJSON(sequenceOutline[string]{utf8.RuneCountInString(text), head})
	default:
		return shownValue{Value: value}
	}
	return shownValue{value, true}
}

// withoutEscapes makes an escape character in a value visible. Stripping it
// would change the value, and a prompt's colours are a fair thing to ask about.
func withoutEscapes(value json.RawMessage) json.RawMessage {
	pieces := bytes.Split(value, []byte(`\\`))
	for i := range pieces {
		pieces[i] = bytes.ReplaceAll(pieces[i], []byte(`\u001b`), []byte("␛"))
	}
	return bytes.Join(pieces, []byte(`\\`))
}
