// The usage log: one JSON line for each call, and its summary. Logging never
// breaks a call, and the summary never holds more than one line.

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"
)

const maxUsageLine = 1 << 20

type usageEvent struct {
	Time           string          `json:"ts"`
	Tool           string          `json:"tool"`
	DurationMS     float64         `json:"duration_ms"`
	Status         status          `json:"status,omitempty"`
	Error          string          `json:"error,omitempty"`
	ResolvedTarget string          `json:"resolved_target,omitempty"`
	Mode           string          `json:"mode,omitempty"`
	FlakeURI       string          `json:"flake_uri,omitempty"`
	Level          string          `json:"level,omitempty"`
	Action         string          `json:"action,omitempty"`
	Attr           json.RawMessage `json:"attr,omitempty"`
	RawBytes       *int64          `json:"raw_bytes,omitempty"`
	ReturnedBytes  *int64          `json:"returned_bytes,omitempty"`
	BytesSaved     *int64          `json:"bytes_saved,omitempty"`
}

type loggedBatch struct {
	Count int      `json:"count"`
	Attrs []string `json:"attrs"`
}

func appendUsage(path string, event usageEvent) {
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
	line := append(compactJSON(event), '\n')
	// A writer that died in mid-line must not take this event with it.
	if info, err := file.Stat(); err == nil && info.Size() > 0 {
		last := []byte{'\n'}
		if _, _ = file.ReadAt(last, info.Size()-1); last[0] != '\n' {
			line = append([]byte{'\n'}, line...)
		}
	}
	_, _ = file.Write(line)
}

type usageTotals struct {
	OK            int64 `json:"ok"`
	Failed        int64 `json:"failed"`
	Errors        int64 `json:"errors"`
	RawBytes      int64 `json:"raw_bytes"`
	ReturnedBytes int64 `json:"returned_bytes"`
	BytesSaved    int64 `json:"bytes_saved"`
}

type toolUsage struct {
	Calls int64 `json:"calls"`
	usageTotals
	AvgDurationMS float64 `json:"avg_duration_ms"`
	totalMS       float64
}

type usageSummary struct {
	Events int64 `json:"events"`
	usageTotals
	AccountedCalls int64                 `json:"accounted_calls"`
	SkippedLines   int64                 `json:"skipped_lines"`
	FirstSkipped   string                `json:"first_skipped,omitempty"`
	Path           string                `json:"path"`
	ByTool         map[string]*toolUsage `json:"by_tool"`
}

// countedEvent is the part of an event that a summary reads, so that no other
// field can spoil a line.
type countedEvent struct {
	Tool          string          `json:"tool"`
	DurationMS    float64         `json:"duration_ms"`
	Status        status          `json:"status"`
	Error         json.RawMessage `json:"error"`
	RawBytes      *int64          `json:"raw_bytes"`
	ReturnedBytes *int64          `json:"returned_bytes"`
}

func summariseUsage(log io.Reader) (usageSummary, error) {
	summary := usageSummary{ByTool: map[string]*toolUsage{}}
	lines := newLineReader(log, maxUsageLine)
	for {
		line, err := lines.next()
		var event countedEvent
		switch {
		case err == io.EOF:
			return summary, nil
		case err != nil && err != errLineTooLong:
			return summary, err
		case bytes.HasPrefix(line, []byte("\xff\xfe")), bytes.HasPrefix(line, []byte("\xfe\xff")):
			return summary, errors.New("it is UTF-16; save it as UTF-8")
		case err == nil:
			err = json.Unmarshal(line, &event)
		}
		if err == nil && event.Tool != "" {
			summary.add(event)
		} else if summary.SkippedLines++; summary.FirstSkipped == "" {
			summary.FirstSkipped = fmt.Sprintf("%q: %v", clipEnd(string(line), 60), cmp.Or(err, errors.New("it names no tool")))
		}
	}
}

func (s *usageSummary) add(event countedEvent) {
	tool := s.ByTool[event.Tool]
	if tool == nil {
		tool = &toolUsage{}
		s.ByTool[event.Tool] = tool
	}
	s.Events++
	tool.Calls++
	tool.totalMS += event.DurationMS
	tool.AvgDurationMS = math.Round(tool.totalMS/float64(tool.Calls)*10) / 10
	accounted := event.RawBytes != nil && event.ReturnedBytes != nil
	if accounted {
		s.AccountedCalls++
	}
	for _, totals := range []*usageTotals{&s.usageTotals, &tool.usageTotals} {
		if event.Status == statusOK {
			totals.OK++
		} else if event.Status != "" {
			totals.Failed++
		}
		if event.Error != nil && string(event.Error) != "null" {
			totals.Errors++
		}
		if accounted {
			totals.RawBytes += *event.RawBytes
			totals.ReturnedBytes += *event.ReturnedBytes
			totals.BytesSaved = totals.RawBytes - totals.ReturnedBytes
		}
	}
}
