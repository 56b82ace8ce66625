//go:build !core

// Tool calls as models really write them: as JSON in a string or as an object,
// in prose, or broken.

package main

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

type toolRequest struct {
	ID       string       `json:"id"`
	Type     string       `json:"type"`
	Function functionCall `json:"function"`
}

type functionCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// arguments come as a JSON string from most providers, and as an object from some.
func (r toolRequest) arguments() (raw rawArguments, err error) {
	text := string(r.Function.Arguments)
	_ = json.Unmarshal(r.Function.Arguments, &text)
	if text = strings.TrimSpace(text); text == "" || text == "null" {
		text = "{}"
	}
	raw = rawArguments{}
	err = json.Unmarshal([]byte(text), &raw)
	return raw, err
}

// repeatable is a reply as a service will take it back: with whole JSON in a string.
func (m chatMessage) repeatable() chatMessage {
	m.ToolCalls = slices.Clone(m.ToolCalls)
	for i, request := range m.ToolCalls {
		raw, _ := request.arguments()
		m.ToolCalls[i].Type, m.ToolCalls[i].Function.Arguments = "function", compactJSON(string(compactJSON(raw)))
	}
	return m
}

var writtenCall = regexp.MustCompile(`\{\s*"(tool_calls"\s*:|name"\s*:\s*"\w+"\s*,\s*"(arguments|parameters)")`)

// malformedCall is answered as an error, so that broken JSON never passes for a reply.
const malformedCall = "malformed"

// callsInText finds tool calls in prose or a code fence, where a command line has
// to write them and small models often do.
func callsInText(text string) (rest string, requests []toolRequest) {
	at := writtenCall.FindStringIndex(text)
	if at == nil {
		return text, nil
	}
	type written struct {
		functionCall
		Parameters json.RawMessage
		Function   functionCall // as the transcript shows them
	}
	var calls struct {
		written
		ToolCalls []written `json:"tool_calls"`
	}
	if json.NewDecoder(strings.NewReader(text[at[0]:])).Decode(&calls) != nil {
		calls.Name = malformedCall
	}
	for _, call := range append(calls.ToolCalls, calls.written) {
		if call.Parameters != nil {
			call.Arguments = call.Parameters
		}
		if call.Name != "" {
			call.Function = call.functionCall
		}
		if call.Function.Name != "" {
			requests = append(requests, toolRequest{Function: call.Function})
		}
	}
	return strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(text[:at[0]]), "```json")), requests
}
