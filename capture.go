// A child's output, in bounded memory however much it prints.

package main

import (
	"bytes"
	"fmt"
	"strings"
)

const (
	// Of a longer stream the first and the last half of this are kept.
	maxCaptureBytes = 32 << 20
	// Parsers take memory for each line, however short.
	maxLogLines = 250_000
)

// capture keeps the head and tail of a stream in bounded memory.
type capture struct {
	head, tail []byte
	total      int64
	onLine     func(string)
	line       []byte
}

func (c *capture) Write(data []byte) (int, error) {
	const half = maxCaptureBytes / 2
	c.total += int64(len(data))
	fits := min(len(data), half-len(c.head))
	c.head, c.tail = append(c.head, data[:fits]...), append(c.tail, data[fits:]...)
	if len(c.tail) > half*3/2 {
		c.tail = c.tail[:copy(c.tail, c.tail[len(c.tail)-half:])]
	}
	if c.onLine != nil {
		c.announceLines(data)
	}
	return len(data), nil
}

func (c *capture) announceLines(data []byte) {
	const longest = 4096
	for piece := range bytes.Lines(data) {
		c.line = append(c.line, piece[:min(len(piece), longest-len(c.line))]...)
		if piece[len(piece)-1] == '\n' {
			c.onLine(strings.TrimSpace(plainText(string(c.line))))
			c.line = c.line[:0]
		}
	}
}

func (c *capture) String() string {
	if lost := c.total - int64(len(c.head)+len(c.tail)); lost > 0 {
		return fmt.Sprintf("%s\n[… %d bytes left out …]\n%s", c.head, lost, c.tail)
	}
	return string(c.head) + string(c.tail)
}

// log is the stream as text for parsers and readers.
func (c *capture) log() string {
	text := c.String()
	if strings.Count(text, "\n") > maxLogLines {
		text = clipMiddle(text, maxLogLines)
	}
	return plainText(text)
}
