// Talking to `nix repl` over pipes. It is no stable interface, so it has to pass
// a handshake, and whatever it does that we do not expect ends its use.

package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	replPrompt = "nix-repl> "
	// How long a repl with nothing to evaluate may take to say something.
	replReaction = 3 * time.Second
)

var (
	errNoRepl    = errors.New("no repl could answer")
	errReplUnfit = errors.New("this repl is impure, or does not answer as expected")
)

type repl struct {
	argv       []string
	kill       func()
	input      *os.File
	output     *os.File
	lines      *bufio.Scanner
	marker     string // begins the lines that we asked for, and cannot occur otherwise
	echoes     bool
	readValues bool
	scripts    []string
	opening    string // what it printed while it loaded the flake
}

func (a *app) startRepl(ctx context.Context, flake flakeRef) (*repl, error) {
	reference, workdir := flake.forNix()
	r := &repl{argv: a.flakeArgv("repl", "--show-trace", "--option", "pure-eval", "true", reference+"#"), marker: rand.Text()}
	var err error
	r.kill, r.input, r.output, err = a.startPiped(command{argv: r.argv, dir: workdir, env: environment{
		"TERM=dumb", "COLUMNS=32000", "INPUTRC=/dev/null", "XDG_DATA_HOME=" + a.replDataHome(),
	}})
	if err != nil {
		return nil, err
	}
	r.lines = bufio.NewScanner(r.output)
	r.lines.Buffer(nil, maxCaptureBytes)

	// Loading may fetch inputs for minutes, but the banner comes at once, and so
	// does an answer once the flake is loaded.
	_ = r.output.SetReadDeadline(time.Now().Add(replReaction))
	loaded := false
	purity, log, err := r.exchange(ctx, r.printing("builtins.toJSON (builtins ? currentSystem)"), func(line string) {
		if loaded = loaded || strings.HasPrefix(line, "Added "); loaded {
			_ = r.output.SetReadDeadline(time.Now().Add(replReaction))
		} else {
			_ = r.output.SetReadDeadline(time.Time{})
		}
	})
	_ = r.output.SetReadDeadline(time.Time{})
	switch {
	case err == nil && purity == "false":
		r.opening = log
		return r, nil
	case errors.Is(err, io.EOF) && !loaded && !strings.Contains(log, "unrecognised flag"):
		return r, errNoRepl // the flake is at fault, and `nix eval` will say how
	}
	return r, errReplUnfit
}

// replDataHome keeps our lines out of the user's repl history, and the rest of
// Nix's data folder within reach.
func (a *app) replDataHome() string {
	home := a.cachePath("repl")
	_ = os.MkdirAll(filepath.Join(home, "nix"), 0o700)
	_ = os.Remove(filepath.Join(home, "nix/repl-history"))
	for _, name := range []string{"nix/trusted-settings.json", "nix/root"} {
		if own := filepath.Join(a.env.directory("XDG_DATA_HOME", a.home, ".local/share"), name); exists(own) {
			_ = os.Symlink(own, filepath.Join(home, name))
		}
	}
	return home
}

func (r *repl) stop() {
	if r != nil {
		r.kill()
	}
}

func (r *repl) ask(ctx context.Context, q question, progress func(string)) (reply, error) {
	function, followUp := "nixAgent_"+q.script.name, r.scripts != nil
	input := r.printing("builtins.toJSON (" + function + " " + q.request + " " + q.output + ")")
	if !slices.Contains(r.scripts, function) {
		// A pure repl imports only from the store.
		input = function + " = import (builtins.toFile " + nixString("nix-agent-"+q.script.name+".nix") + " " + nixString(q.script.text) + ")\n" + input
		r.scripts = append(r.scripts, function)
	}
	value, log, err := r.exchange(ctx, input, buildProgress(progress))
	answer := reply{Argv: r.argv, Warnings: parseWarnings(r.opening + log), log: log, printed: int64(len(log) + len(value)), followUp: followUp, afterValues: r.readValues}
	r.readValues = r.readValues || !q.shallow
	switch {
	case err != nil:
		return answer, err
	case json.Valid([]byte(value)):
		answer.Answer = json.RawMessage(value)
	case value != "" || parseNixError(log).message == "":
		return answer, errReplUnfit
	case !isLastingError(log):
		return answer, errNoRepl
	}
	return answer, nil
}

// isLastingError is false of what a new process might not meet. A repl can
// remember an error, or the store path that a garbage collection has since taken.
func isLastingError(log string) bool {
	problem := parseNixError(log).message
	return !slices.ContainsFunc([]string{
		"is not valid", "No such file or directory", "does not exist in the store", "stack overflow", "nixAgent_",
		"unable to download", "Failed to fetch", "failed to fetch", "No space left", "SQLite", "daemon", "Broken pipe", "annot build", "builder for",
	}, func(sign string) bool { return strings.Contains(problem, sign) })
}

// printing is a line that prints the marker and a string. Its echo holds the
// marker only in two halves.
func (r *repl) printing(text string) string {
	return ":p " + nixString(r.marker[:1]) + " + " + nixString(r.marker[1:]) + " + " + text + "\n"
}

// exchange sends input and reads up to a closing line of its own.
func (r *repl) exchange(ctx context.Context, input string, onLine func(string)) (value, log string, err error) {
	defer context.AfterFunc(ctx, r.kill)()
	const closing = "."
	go io.WriteString(r.input, input+r.printing(nixString(closing))) // its echo would fill the pipe meanwhile
	var printed capture
	for r.lines.Scan() {
		text, prompted := strings.CutPrefix(r.lines.Text(), replPrompt)
		r.echoes = r.echoes || prompted && strings.HasPrefix(text, ":p ")
		if prompted && r.echoes {
			continue
		}
		for strings.HasPrefix(text, replPrompt) {
			text = text[len(replPrompt):]
		}
		switch result, marked := strings.CutPrefix(text, r.marker); {
		case marked && result == closing:
			return value, strings.TrimLeft(strings.TrimRight(printed.log(), "\n")+"\n", "\n"), nil
		case marked:
			value = result
		default:
			_, _ = printed.Write([]byte(text + "\n"))
			onLine(plainText(text))
		}
	}
	return "", printed.log(), cmp.Or(r.lines.Err(), io.EOF)
}
