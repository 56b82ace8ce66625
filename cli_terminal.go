// Writing for people: aligned, coloured on a terminal unless NO_COLOR is set,
// with progress on stderr so that stdout stays the result.

package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

type colour string

const (
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

type printer struct {
	io.Writer
	coloured bool
}

func (a *app) newPrinter(w io.Writer) printer {
	return printer{w, a.canDraw(w) && a.env.get("NO_COLOR") == ""}
}

func (a *app) canDraw(w io.Writer) bool { return isTerminal(w) && a.env.get("TERM") != "dumb" }

func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	if !isFile {
		return false
	}
	info, err := file.Stat()
	null, _ := os.Stat(os.DevNull)
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && !os.SameFile(info, null)
}

func (p printer) paint(c colour, text string) string {
	if !p.coloured || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func (p printer) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// labelled prints nothing for an empty text.
func (p printer) labelled(c colour, label, text string) {
	if text != "" {
		p.line("%s %s", p.paint(c, label+":"), strings.ReplaceAll(text, "\n", "\n  "))
	}
}

func (p printer) section(title string, rows [][]string) {
	if len(rows) > 0 {
		p.line("\n%s", p.paint(bold, title))
		p.table("  ", rows)
	}
}

func (p printer) list(title string, items []string) {
	p.section(title, column(items))
}

func column(items []string) [][]string {
	return mapped(items, func(item string) []string { return []string{item} })
}

// withValues leaves out the rows that have only their label.
func withValues(rows [][]string) [][]string {
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

func wordIf(applies bool, word string) string {
	if applies {
		return word
	}
	return ""
}

// table aligns by visible width, which text/tabwriter cannot do past colours.
func (p printer) table(indent string, rows [][]string) {
	width := func(cell string) int { return utf8.RuneCountInString(plainText(cell)) }
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], width(cell))
		}
	}
	for _, row := range rows {
		line := indent
		for i, cell := range row {
			line += cell + strings.Repeat(" ", max(0, widths[i]-width(cell))+2)
		}
		p.line("%s", strings.TrimRight(line, " "))
	}
}

// liveProgress keeps one line up to date on a terminal, and otherwise prints a
// line for each step, unless a program is reading. A message that ends its line stays.
func (a *app) liveProgress(forProgram bool) (report func(string), clear func()) {
	if !a.canDraw(a.stderr) {
		return func(message string) {
			if !forProgram {
				fmt.Fprintln(a.stderr, strings.TrimSuffix(message, "\n"))
			}
		}, func() {}
	}
	const eraseLine, noWrap, wrap = "\r\x1b[K", "\x1b[?7l", "\x1b[?7h"
	out, started, ticker := a.newPrinter(a.stderr), time.Now(), time.NewTicker(time.Second)
	var mutex sync.Mutex
	last, done := "working", make(chan struct{})
	report = func(message string) {
		mutex.Lock()
		defer mutex.Unlock()
		if strings.HasSuffix(message, "\n") {
			fmt.Fprint(out, eraseLine, message)
		} else if message != "" {
			last = message
		}
		if last != "" {
			fmt.Fprint(out, eraseLine, noWrap, out.paint(faint, fmt.Sprintf("%3.0fs %s", time.Since(started).Seconds(), last)), wrap)
		}
	}
	go func() {
		for {
			select {
			case <-ticker.C:
				report("")
			case <-done:
				return
			}
		}
	}()
	return report, func() {
		mutex.Lock()
		defer mutex.Unlock()
		close(done)
		last = ""
		fmt.Fprint(out, eraseLine)
	}
}

func signedSize(bytes int64) string {
	size, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB"}
	for ; max(size, -size) >= 1024 && len(units) > 1; units = units[1:] {
		size /= 1024
	}
	return strings.Replace(fmt.Sprintf("%+.1f %s", size, units[0]), ".0 B", " B", 1)
}
