// A tool's arguments are a struct. Its tags give the schema, and decoding takes
// what hosts really send while refusing any name that it does not know.

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Decoded, JSON takes many times its size, so the bound comes before any decoding.
const maxArgumentBytes = 1 << 20

type rawArguments map[string]json.RawMessage

func (r *rawArguments) UnmarshalJSON(data []byte) error {
	if len(data) > maxArgumentBytes {
		return fmt.Errorf("the arguments are larger than %d MiB", maxArgumentBytes>>20)
	}
	if json.Unmarshal(data, (*map[string]json.RawMessage)(r)) != nil {
		return errors.New("the arguments are no JSON object")
	}
	return nil
}

// oneOrMany is a string or a list of strings, and remembers which.
type oneOrMany struct {
	values []string
	many   bool
}

// verbatim is a string for which "null" is text, and no host's way of leaving it out.
type verbatim string

type parameter struct {
	name     string
	required bool
	schema   schema
	index    []int
}

// schema is the flat part of JSON Schema that every host accepts.
type schema struct {
	Type        string            `json:"type,omitempty"`
	AnyOf       []schema          `json:"anyOf,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	Enum        []string          `json:"enum,omitempty"`
	Description string            `json:"description,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	Required    []string          `json:"required,omitempty"`
}

// parametersOf reads the tags arg:"name[,required]", enum:"a b" and help:"…".
func parametersOf(arguments reflect.Type) []parameter {
	var parameters []parameter
	for _, field := range reflect.VisibleFields(arguments) {
		name, option, _ := strings.Cut(field.Tag.Get("arg"), ",")
		if name == "" {
			continue
		}
		s := schema{Type: "string", Enum: strings.Fields(field.Tag.Get("enum")), Description: field.Tag.Get("help")}
		switch field.Type {
		case reflect.TypeFor[bool]():
			s.Type = "boolean"
		case reflect.TypeFor[int]():
			s.Type = "integer"
		case reflect.TypeFor[json.RawMessage]():
			s.Type = "object"
		case reflect.TypeFor[oneOrMany]():
			s.Type, s.AnyOf = "", []schema{{Type: "string"}, {Type: "array", Items: &schema{Type: "string"}}}
		}
		parameters = append(parameters, parameter{name, option == "required", s, field.Index})
	}
	return parameters
}

func objectSchema(parameters []parameter) schema {
	object := schema{Type: "object", Properties: map[string]schema{}}
	for _, p := range parameters {
		object.Properties[p.name] = p.schema
		if p.required {
			object.Required = append(object.Required, p.name)
		}
	}
	return object
}

// decodeArguments fills the struct that into points at. A missing required
// argument is left to the tool, which has a status for it.
func decodeArguments(raw rawArguments, parameters []parameter, into any) error {
	names := mapped(parameters, func(p parameter) string { return p.name })
	for _, name := range keysOf(raw) {
		i := slices.Index(names, name)
		if i < 0 {
			return fail(statusInvalidArgument, fmt.Sprintf("unknown argument %q", clipEnd(name, 80)),
				"Nothing was run. The arguments are "+strings.Join(names, ", ")+"."+didYouMean(name, names))
		}
		field := reflect.ValueOf(into).Elem().FieldByIndex(parameters[i].index)
		if expected := decodeArgument(raw[name], field.Addr().Interface()); expected != "" {
			return fail(statusInvalidArgument, fmt.Sprintf("%s cannot be %s", name, clipEnd(string(raw[name]), 80)),
				"Nothing was run. Pass "+expected+".")
		}
	}
	return nil
}

// decodeArgument returns what it expected when raw is something else.
func decodeArgument(raw json.RawMessage, into any) (expected string) {
	// Hosts send numbers, booleans and lists inside strings, so each is read from its text.
	text := string(raw)
	isString := json.Unmarshal(raw, &text) == nil
	if _, isText := into.(*verbatim); text == "" || text == "null" && !(isText && isString) {
		return ""
	}
	var err error
	switch value := into.(type) {
	case *bool:
		*value, err = strconv.ParseBool(text)
		expected = "true or false"
	case *int:
		*value, err = strconv.Atoi(text)
		expected = "a whole number"
	case *json.RawMessage:
		err, expected = json.Unmarshal([]byte(text), value), "a JSON object"
	case *oneOrMany:
		expected = "a string or a list of strings"
		if value.many = !isString || strings.HasPrefix(strings.TrimSpace(text), "["); value.many {
			err = json.Unmarshal([]byte(text), &value.values)
		} else {
			value.values = []string{text}
		}
	default:
		reflect.ValueOf(into).Elem().SetString(text)
		expected = "a string"
		if !isString {
			_, err = strconv.Atoi(text)
		}
	}
	if err == nil {
		return ""
	}
	return expected
}
