// Reading JSON lines in bounded memory, for the protocol and the usage log.

package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

const byteOrderMark = "\uFEFF"

var errLineTooLong = errors.New("line too long")

type lineReader struct {
	reader *bufio.Reader
	limit  int
}

func newLineReader(r io.Reader, limit int) lineReader {
	return lineReader{bufio.NewReaderSize(r, 64<<10), limit}
}

// next returns the next line that is not blank. Of a line past the limit it
// returns the head with errLineTooLong, and reading can go on.
func (l lineReader) next() ([]byte, error) {
	var line []byte
	tooLong := false
	for {
		piece, err := l.reader.ReadSlice('\n')
		piece = bytes.TrimSuffix(piece, []byte("\n"))
		room := l.limit - len(line)
		line, tooLong = append(line, piece[:min(room, len(piece))]...), tooLong || len(piece) > room
		if err == bufio.ErrBufferFull {
			continue
		}
		if tooLong {
			return line, errLineTooLong
		}
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark))); len(line) > 0 {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}
