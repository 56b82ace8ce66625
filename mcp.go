// The Model Context Protocol, in its four handshake revisions and the stateless
// one. The revision is decided for each request. Nothing here knows of Nix.

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	codeUnsupportedVersion = -32022
	heartbeatInterval      = 8 * time.Second

	serverInstructions = "Operates this machine's Nix configuration. Edit .nix files with your own tools, then check, diff and switch. " +
		"Omit flake_uri and mode unless asked about another target; Home Manager as a NixOS module is mode nixos. " +
		"Keep rollback_generation from switch. On any status but ok, follow hint. Never write secrets into the configuration."
)

// protocolVersions holds the stateless revision, then the others, newest first.
var protocolVersions = []string{"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

type mcpServer struct {
	rpcConnection
	app         *app
	tools       []tool
	initialized bool
}

// mcpParams is what any method reads from its params.
type mcpParams struct {
	ProtocolVersion string          `json:"protocolVersion"`
	RequestID       json.RawMessage `json:"requestId"`
	Name            string          `json:"name"`
	Arguments       rawArguments    `json:"arguments"`
	Meta            struct {
		ProgressToken      json.RawMessage `json:"progressToken"`
		ProtocolVersion    string          `json:"io.modelcontextprotocol/protocolVersion"`
		ClientCapabilities json.RawMessage `json:"io.modelcontextprotocol/clientCapabilities"`
	} `json:"_meta"`
}

// mcpResult is what any method answers; each leaves the others' fields out.
type mcpResult struct {
	ResultType        string         `json:"resultType,omitempty"`
	ProtocolVersion   string         `json:"protocolVersion,omitempty"`
	SupportedVersions []string       `json:"supportedVersions,omitempty"`
	Capabilities      *capabilities  `json:"capabilities,omitempty"`
	ServerInfo        serverInfo     `json:"serverInfo,omitzero"`
	Instructions      string         `json:"instructions,omitempty"`
	Tools             []listedTool   `json:"tools,omitzero"`
	Content           []textContent  `json:"content,omitempty"`
	IsError           *bool          `json:"isError,omitempty"`
	TTLMilliseconds   int            `json:"ttlMs,omitempty"`
	CacheScope        string         `json:"cacheScope,omitempty"`
	Meta              statelessStamp `json:"_meta,omitzero"`
}

type (
	capabilities struct {
		Tools struct{} `json:"tools"`
	}
	serverInfo struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	}
	statelessStamp struct {
		ServerInfo serverInfo `json:"io.modelcontextprotocol/serverInfo"`
	}
	listedTool struct {
		Name        string      `json:"name"`
		Description string      `json:"description"`
		InputSchema schema      `json:"inputSchema"`
		Annotations annotations `json:"annotations"`
	}
	textContent struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	versionMismatch struct {
		Supported []string `json:"supported"`
		Requested string   `json:"requested"`
	}
	progressParams struct {
		Token    json.RawMessage `json:"progressToken"`
		Progress int             `json:"progress"`
		Message  string          `json:"message"`
	}
)

var thisServer = serverInfo{"nix-agent", version}

func (a *app) serveMCP(ctx context.Context, tools []tool) {
	s := &mcpServer{app: a, tools: tools}
	s.out, s.handle = a.stdout, s.answer
	s.serve(ctx, a.stdin)
}

func (s *mcpServer) answer(request rpcRequest) (any, *rpcError) {
	var params mcpParams
	if request.Params != nil {
		if err := json.Unmarshal(request.Params, &params); err != nil {
			return nil, &rpcError{Code: codeInvalidParams, Message: "malformed params: " + err.Error()}
		}
	}
	switch request.Method {
	case "ping":
		return struct{}{}, nil
	case "notifications/cancelled":
		s.cancel(params.RequestID)
		return struct{}{}, nil
	case "initialize":
		return s.initialize(params.ProtocolVersion), nil
	}

	result, problem := s.blankResult(params)
	if problem != nil {
		return nil, problem
	}
	switch request.Method {
	case "server/discover":
		result.SupportedVersions, result.Capabilities, result.Instructions = protocolVersions, &capabilities{}, serverInstructions
		return result.stateless().cacheable(), nil
	case "tools/list":
		result.Tools = listTools(s.tools)
		return result.cacheable(), nil
	case "tools/call":
		t := findTool(s.tools, params.Name)
		if t == nil {
			return nil, &rpcError{Code: codeInvalidParams, Message: fmt.Sprintf("unknown tool %q", clipEnd(params.Name, 80))}
		}
		return s.toolCall(*t, params, result), nil
	}
	return nil, &rpcError{Code: codeUnknownMethod, Message: fmt.Sprintf("unknown method %q", clipEnd(request.Method, 80))}
}

func (s *mcpServer) initialize(requested string) mcpResult {
	s.initialized = true
	// Clients refuse a handshake that names the stateless revision.
	if !slices.Contains(protocolVersions[1:], requested) {
		requested = protocolVersions[1]
	}
	return mcpResult{ProtocolVersion: requested, Capabilities: &capabilities{}, ServerInfo: thisServer, Instructions: serverInstructions}
}

// blankResult decides the revision of a request.
func (s *mcpServer) blankResult(params mcpParams) (mcpResult, *rpcError) {
	switch requested := params.Meta.ProtocolVersion; {
	case requested == "" && s.initialized:
		return mcpResult{}, nil
	case requested == "":
		return mcpResult{}, &rpcError{Code: codeInvalidParams, Message: "send initialize first, or the protocol version in _meta"}
	case !slices.Contains(protocolVersions, requested):
		return mcpResult{}, &rpcError{codeUnsupportedVersion, "unsupported protocol version", versionMismatch{protocolVersions, requested}}
	case params.Meta.ClientCapabilities == nil:
		return mcpResult{}, &rpcError{Code: codeInvalidParams, Message: "_meta lacks io.modelcontextprotocol/clientCapabilities"}
	}
	return mcpResult{}.stateless(), nil
}

func (r mcpResult) stateless() mcpResult {
	r.ResultType, r.Meta.ServerInfo = "complete", thisServer
	return r
}

func (r mcpResult) cacheable() mcpResult {
	if r.ResultType != "" {
		r.TTLMilliseconds, r.CacheScope = 3_600_000, "public"
	}
	return r
}

func listTools(tools []tool) []listedTool {
	listed := []listedTool{}
	for _, t := range tools {
		listed = append(listed, listedTool{t.name, t.description, objectSchema(t.parameters), t.annotations})
	}
	return listed
}

func (s *mcpServer) toolCall(t tool, params mcpParams, result mcpResult) rpcWork {
	return func(ctx context.Context) (any, *rpcError) {
		var progress func(string)
		if token := params.Meta.ProgressToken; validID.Match(token) {
			var stop func()
			progress, stop = s.reportProgress(ctx, token)
			defer stop()
		}
		answer, text, err := s.app.callTool(ctx, t, params.Arguments, progress)
		if err != nil {
			return nil, &rpcError{Code: codeInternalError, Message: err.Error()}
		}
		isError := answer.head().Status.isError()
		result.Content, result.IsError = []textContent{{"text", string(text)}}, &isError
		return result, nil
	}
}

// reportProgress repeats the last message during a silence, since hosts time
// silent calls out. Nothing is sent after stop or a cancellation.
func (s *mcpServer) reportProgress(ctx context.Context, token json.RawMessage) (report func(string), stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var mutex sync.Mutex
	var heartbeat *time.Timer
	last := progressParams{Token: token, Message: "working"}
	report = func(message string) {
		mutex.Lock()
		defer mutex.Unlock()
		if ctx.Err() != nil {
			return
		}
		last.Progress++
		if message != "" {
			last.Message = message
		}
		s.notify("notifications/progress", last)
		heartbeat.Reset(heartbeatInterval)
	}
	mutex.Lock()
	defer mutex.Unlock()
	heartbeat = time.AfterFunc(heartbeatInterval, func() { report("") })
	return report, func() {
		mutex.Lock()
		defer mutex.Unlock()
		cancel()
		heartbeat.Stop()
	}
}
