// JSON-RPC 2.0 over lines. The reader never waits for a request, so that a
// ping or a cancellation always gets through.

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"sync"
)

const (
	maxMessageBytes = 16 << 20
	maxBatchLength  = 100

	codeParseError     = -32700
	codeInvalidRequest = -32600
	codeUnknownMethod  = -32601
	codeInvalidParams  = -32602
	codeInternalError  = -32603
)

var (
	validID = regexp.MustCompile(`^("|-?\d+$)`)
	// An id ahead of any nested object can be read even from a message that was cut.
	leadingID = regexp.MustCompile(`^\s*\{[^{\[]*?"id"\s*:\s*(-?\d+|"[\w.-]*")\s*,`)
)

type rpcRequest struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params,omitempty"`
}

type rpcResponse struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Result  any             `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

// rpcWork finishes a request away from the reader.
type rpcWork func(ctx context.Context) (any, *rpcError)

// rpcHandler sees messages in order and must not block. It answers with a
// result, with an error, or with an rpcWork as the result.
type rpcHandler func(request rpcRequest) (any, *rpcError)

type rpcConnection struct {
	handle  rpcHandler
	writing sync.Mutex
	out     io.Writer
	hangUp  context.CancelFunc
	working sync.WaitGroup
	running sync.Map // request id to its context.CancelFunc
}

// serve returns at the end of input, once all work has stopped.
func (r *rpcConnection) serve(ctx context.Context, in io.Reader) {
	ctx, r.hangUp = context.WithCancel(ctx)
	defer r.working.Wait()
	defer r.hangUp()

	type line struct {
		text []byte
		err  error
	}
	lines := make(chan line)
	go func() {
		for reader := newLineReader(in, maxMessageBytes); ; {
			text, err := reader.next()
			select {
			case lines <- line{text, err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case l := <-lines:
			switch l.err {
			case nil:
				r.receive(ctx, l.text)
			case errLineTooLong:
				r.send(refusal(salvageID(l.text), codeInvalidRequest, "the message is larger than 16 MiB"))
			default:
				return
			}
		}
	}
}

func (r *rpcConnection) receive(ctx context.Context, line []byte) {
	switch {
	case !json.Valid(line):
		r.send(refusal(salvageID(line), codeParseError, "the line is not JSON"))
	case line[0] == '[':
		r.beginBatch(ctx, line)
	default:
		r.begin(ctx, line, func(response *rpcResponse) {
			if response != nil {
				r.send(response)
			}
		})
	}
}

func (r *rpcConnection) beginBatch(ctx context.Context, line []byte) {
	var head [maxBatchLength + 1]json.RawMessage // an array drops the rest, where a slice would grow with it
	_ = json.Unmarshal(line, &head)
	batch := head[:count(head[:], func(message json.RawMessage) bool { return message != nil })]
	if len(batch) == 0 || len(batch) > maxBatchLength {
		r.send(refusal(nil, codeInvalidRequest, fmt.Sprintf("a batch holds 1 to %d messages", maxBatchLength)))
		return
	}
	var mutex sync.Mutex
	var responses []*rpcResponse
	open := len(batch)
	for _, message := range batch {
		r.begin(ctx, message, func(response *rpcResponse) {
			mutex.Lock()
			defer mutex.Unlock()
			if response != nil {
				responses = append(responses, response)
			}
			open--
			if open == 0 && len(responses) > 0 {
				r.send(responses)
			}
		})
	}
}

// begin calls done exactly once, with nil when no answer is due.
func (r *rpcConnection) begin(ctx context.Context, message []byte, done func(*rpcResponse)) {
	var request struct {
		rpcRequest
		Result, Error json.RawMessage
	}
	err := json.Unmarshal(message, &request)
	id := request.ID
	switch {
	case request.Method == "" && (request.Result != nil || request.Error != nil):
		done(nil) // a response, though we ask nothing
		return
	case id != nil && !validID.Match(id):
		done(refusal(nil, codeInvalidRequest, "an id is a string or an integer"))
		return
	case err != nil || request.Version != "2.0" || request.Method == "":
		done(refusal(id, codeInvalidRequest, `a request is an object with "jsonrpc":"2.0" and a method`))
		return
	}
	result, problem := r.handle(request.rpcRequest)
	work, slow := result.(rpcWork)
	switch {
	case id == nil:
		done(nil)
	case slow:
		r.start(ctx, id, work, done)
	default:
		done(&rpcResponse{"2.0", id, result, problem})
	}
}

func (r *rpcConnection) start(connection context.Context, id json.RawMessage, work rpcWork, done func(*rpcResponse)) {
	ctx, cancel := context.WithCancel(connection)
	if _, taken := r.running.LoadOrStore(string(id), cancel); taken {
		cancel()
		done(refusal(id, codeInvalidRequest, "a request with this id is still running"))
		return
	}
	r.working.Go(func() {
		defer cancel()
		result, problem := work(ctx)
		r.running.Delete(string(id))
		// What finished in spite of the end of input is still worth sending.
		if ctx.Err() != nil && (connection.Err() == nil || problem != nil) {
			done(nil)
			return
		}
		done(&rpcResponse{"2.0", id, result, problem})
	})
}

func (r *rpcConnection) cancel(id json.RawMessage) {
	if cancel, running := r.running.Load(string(id)); running {
		cancel.(context.CancelFunc)()
	}
}

func (r *rpcConnection) notify(method string, params any) {
	r.send(rpcRequest{Version: "2.0", Method: method, Params: compactJSON(params)})
}

func (r *rpcConnection) send(message any) {
	line := append(compactJSON(message), '\n')
	r.writing.Lock()
	defer r.writing.Unlock()
	if _, err := r.out.Write(line); err != nil {
		r.hangUp()
	}
}

func refusal(id json.RawMessage, code int, message string) *rpcResponse {
	return &rpcResponse{Version: "2.0", ID: id, Error: &rpcError{Code: code, Message: message}}
}

func salvageID(line []byte) json.RawMessage {
	if match := leadingID.FindSubmatch(line[:min(len(line), 1024)]); match != nil && json.Valid(match[1]) {
		return match[1]
	}
	return nil
}
