// Summing up the usage log, which may be larger than memory and edited by hand.

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
)

const maxUsageLine = 1 << 20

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
			continue
		}
		summary.SkippedLines++
		if summary.SkippedLines == 1 {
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
