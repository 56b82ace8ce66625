//go:build !core

// Asking a model for its next reply: over chat completions, or as text through a
// harness's command line. A key travels in a header alone.

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	providerAttempts = 4
	providerTimeout  = 5 * time.Minute
	longestBackoff   = time.Minute
	maxReplyBytes    = 8 << 20
)

// Local models put their reasoning into the reply.
var thinking = regexp.MustCompile(`(?s)^\s*<think>.*?</think>`)

type provider struct {
	name, model string
	// A service has a base URL, from the first of baseVariables that is set.
	base          string
	baseVariables []string
	keyVariable   string
	needsKey      bool
	// A command line reads the transcript on stdin, with its own tools off.
	argv []string
	env  environment
}

var providers = []provider{
	{name: "openrouter", model: "anthropic/claude-sonnet-4", base: "https://openrouter.ai/api/v1",
		baseVariables: []string{"OPENROUTER_API_BASE"}, keyVariable: "OPENROUTER_API_KEY", needsKey: true},
	{name: "openai", base: "https://api.openai.com/v1", baseVariables: []string{"OPENAI_BASE_URL", "OPENAI_API_BASE"}, keyVariable: "OPENAI_API_KEY", needsKey: true},
	{name: "ollama", base: "http://localhost:11434", baseVariables: []string{"OLLAMA_API_BASE", "OLLAMA_HOST"}, keyVariable: "OLLAMA_API_KEY"},
	{name: "vllm", baseVariables: []string{"VLLM_API_BASE"}, keyVariable: "VLLM_API_KEY"},
	{name: "litellm", baseVariables: []string{"LITELLM_API_BASE", "LITELLM_PROXY_API_BASE"}, keyVariable: "LITELLM_API_KEY"},
	{name: "claude", argv: []string{"claude", "--print", "--output-format", "json", "--strict-mcp-config", "--tools", ""}},
	{name: "opencode", argv: []string{"opencode", "run", "--agent", "nix-agent"}, env: environment{
		`OPENCODE_CONFIG_CONTENT={"share":"disabled","permission":{"*":"deny"},"tools":{"*":false},` +
			`"agent":{"nix-agent":{"mode":"primary","permission":{"*":"deny"},"tools":{"*":false}}}}`,
	}},
}

type chatMessage struct {
	Role       string        `json:"role"`
	Content    string        `json:"content"`
	ToolCalls  []toolRequest `json:"tool_calls,omitempty"`
	ToolCallID string        `json:"tool_call_id,omitempty"`
	// Some models have to be shown their reasoning again, as it came.
	Reasoning json.RawMessage `json:"reasoning_details,omitempty"`
}

type chatRequest struct {
	Model    string        `json:"model,omitempty"`
	Tools    []offeredTool `json:"tools"`
	Messages []chatMessage `json:"messages"`
}

type offeredTool struct {
	Type     string `json:"type"`
	Function struct {
		Name        string `json:"name"`
		Description string `json:"description"`
		Parameters  schema `json:"parameters"`
	} `json:"function"`
}

func (a *app) chooseProvider(name, model string) (provider, error) {
	name = cmp.Or(name, a.env.get("EVOLVE_PROVIDER"), providers[0].name)
	known := find(providers, func(p provider) bool { return p.name == name })
	if known == nil {
		return provider{}, fail(statusInvalidArgument, fmt.Sprintf("unknown provider %q", name), "See nix-agent evolve --help.")
	}
	p := *known
	p.model = cmp.Or(model, a.env.get("EVOLVE_MODEL"), p.model)
	for _, variable := range slices.Backward(p.baseVariables) {
		p.base = strings.TrimRight(cmp.Or(a.env.get(variable), p.base), "/")
	}
	lacks := func(what string) (provider, error) {
		return p, fail(statusInvalidArgument, name+" needs "+what, "Set it, or choose another with --evolve-provider.")
	}
	switch {
	case p.argv != nil:
		_, err := a.lookPath(p.argv[0])
		return p, err
	case p.base == "":
		return lacks(p.baseVariables[0])
	case p.needsKey && a.env.get(p.keyVariable) == "":
		return lacks(p.keyVariable)
	case p.model == "":
		return lacks("--evolve-model")
	}
	if !strings.Contains(p.base, "://") {
		p.base = "http://" + p.base
		if name == "ollama" && strings.Count(p.base, ":") == 1 && strings.Count(p.base, "/") == 2 {
			p.base += ":11434"
		}
	}
	if strings.Count(p.base, "/") == 2 {
		p.base += "/v1"
	}
	return p, nil
}

// passing is an error that another attempt may not meet.
type passing struct {
	error
	retryAfter string
}

func (p provider) reply(ctx context.Context, a *app, transcript []chatMessage, tools []tool) (reply chatMessage, tokens int, err error) {
	request := chatRequest{Model: p.model, Messages: transcript}
	for _, t := range tools {
		offered := offeredTool{Type: "function"}
		offered.Function.Name, offered.Function.Description, offered.Function.Parameters = t.name, t.description, objectSchema(t.parameters)
		request.Tools = append(request.Tools, offered)
	}
	ask := p.askService
	if p.argv != nil {
		ask = p.askCommandLine
	}
	timeout := cmp.Or(a.env.seconds("NIX_AGENT_PROVIDER_TIMEOUT", 0), providerTimeout)
	for attempt := 1; ; attempt++ {
		var trouble passing
		if reply, tokens, err = ask(ctx, a, request, timeout); !errors.As(err, &trouble) || attempt == providerAttempts || ctx.Err() != nil {
			break
		}
		pause := time.Second << (attempt - 1)
		if seconds, err := strconv.Atoi(trouble.retryAfter); err == nil {
			pause = time.Duration(min(seconds, int(longestBackoff.Seconds()))) * time.Second
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	if err != nil {
		problem := a.withoutKeys(plainText(cmp.Or(ctx.Err(), err).Error()))
		return reply, 0, fail(statusFailed, p.name+": "+clipEnd(problem, 400), "Check the provider, its key and the model's name, then run it again.")
	}
	reply.Role, reply.Content = "assistant", thinking.ReplaceAllString(reply.Content, "")
	if len(reply.ToolCalls) == 0 {
		reply.Content, reply.ToolCalls = callsInText(reply.Content)
	}
	for i := range reply.ToolCalls {
		reply.ToolCalls[i].ID = cmp.Or(reply.ToolCalls[i].ID, fmt.Sprintf("call%d_%d", len(transcript), i))
	}
	return reply, tokens, nil
}

// withoutKeys is for a file that holds one, and a service that quotes the one it refuses.
func (a *app) withoutKeys(text string) string {
	for _, p := range providers {
		// Local services take any word for a key.
		if key := strings.TrimSpace(a.env.get(p.keyVariable)); len(key) >= 2*minSecretBytes || len(key) >= minSecretBytes && strings.ContainsAny(key, "0123456789") {
			text = strings.ReplaceAll(text, key, "[the key]")
		}
	}
	return text
}

func (p provider) askService(ctx context.Context, a *app, request chatRequest, timeout time.Duration) (chatMessage, int, error) {
	header := http.Header{"Content-Type": {"application/json"}}
	if key := strings.TrimSpace(a.env.get(p.keyVariable)); key != "" {
		header.Set("Authorization", "Bearer "+key)
	}
	response, body, err := fetch(ctx, timeout, maxReplyBytes, http.MethodPost, p.base+"/chat/completions", header,
		strings.NewReader(a.withoutKeys(string(compactJSON(request)))))
	if err != nil {
		return chatMessage{}, 0, passing{error: err}
	}
	var completion struct {
		Choices []struct {
			Message      chatMessage
			FinishReason string `json:"finish_reason"`
		}
		Usage struct {
			Total int `json:"total_tokens"`
		}
	}
	if response.StatusCode == http.StatusOK && json.Unmarshal(body, &completion) == nil && len(completion.Choices) > 0 {
		choice := completion.Choices[0]
		if choice.FinishReason == "length" && len(choice.Message.ToolCalls) == 0 {
			err = errors.New("the reply was cut off at the model's limit on tokens")
		}
		return choice.Message, completion.Usage.Total, err
	}
	err = fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	// A gateway reports its upstream's trouble with 200.
	if code := response.StatusCode; code == http.StatusOK || code == http.StatusRequestTimeout || code == http.StatusTooManyRequests || code >= 500 {
		err = passing{err, response.Header.Get("Retry-After")}
	}
	return chatMessage{}, 0, err
}

const textProtocol = `Write the next assistant message of the conversation below, which is JSON. To call its tools, reply with nothing but
{"tool_calls":[{"name":"…","arguments":{…}}]}. Otherwise reply in plain text.

`

func (p provider) askCommandLine(ctx context.Context, a *app, request chatRequest, timeout time.Duration) (chatMessage, int, error) {
	// In an empty folder it finds no project whose files or settings it would load.
	dir, err := os.MkdirTemp("", "nix-agent")
	if err != nil {
		return chatMessage{}, 0, err
	}
	defer os.RemoveAll(dir)
	argv := slices.Clone(p.argv)
	if p.model != "" {
		argv = append(argv, "--model="+p.model)
	}
	// Both programs attach the file that an @ names.
	prompt := textProtocol + strings.ReplaceAll(a.withoutKeys(string(compactJSON(request))), "@", `\u0040`)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	text, err := a.outputOf(limited, command{argv: argv, dir: dir, env: p.env.with("PWD", dir), stdin: prompt})
	var wrapped struct {
		Result  *string
		IsError bool `json:"is_error"`
	}
	if json.Unmarshal([]byte(text), &wrapped) == nil && wrapped.Result != nil {
		text = *wrapped.Result
		if wrapped.IsError {
			err = errors.New(text)
		}
	}
	if limited.Err() != nil {
		err = passing{error: fmt.Errorf("no reply within %s", timeout)}
	}
	return chatMessage{Content: plainText(text)}, 0, err
}
