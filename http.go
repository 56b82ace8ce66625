//go:build !core

// All of the binary's network code.

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// fetch returns no response when none came whole in time.
func fetch(ctx context.Context, timeout time.Duration, limit int64, method, address string, header http.Header, content io.Reader) (*http.Response, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, content)
	if err != nil {
		return nil, nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := (&http.Client{Timeout: timeout}).Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if err != nil {
		return nil, nil, err
	}
	if int64(len(body)) > limit {
		return response, nil, fmt.Errorf("the reply is larger than %d MiB", limit>>20)
	}
	return response, body, nil
}
