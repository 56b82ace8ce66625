// Answers on disk, so that a new process need not evaluate what the last one
// did. Only a flake's present state is kept, and any entry may be deleted.

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	maxCachedAnswerBytes = 1 << 20
	cacheLifetime        = 30 * 24 * time.Hour
)

type answerCache struct{ dir string }

func (a *app) newAnswerCache(flake flakeRef, sources digest) answerCache {
	state := hashName(string(sources[:]), version, a.storeDir, a.env.get("NIX_CONFIG"), a.env.get("NIX_CONF_DIR"), a.env.get("NIX_REMOTE"))
	return answerCache{filepath.Join(a.cacheHome, "nix-agent/answers", hashName(flake.String()), state)}
}

func (c answerCache) path(q question) string {
	return filepath.Join(c.dir, hashName(q.script.text, q.output, q.request))
}

// An entry begins with its own hash, which a torn or altered one fails.
func (c answerCache) recall(q question) (answer reply, found bool) {
	content, _ := os.ReadFile(c.path(q))
	sum, entry, _ := strings.Cut(string(content), "\n")
	answer.recalled = true
	return answer, sum == hashName(entry) && json.Unmarshal([]byte(entry), &answer) == nil
}

func (c answerCache) remember(q question, answer reply) {
	if len(answer.Answer) > maxCachedAnswerBytes || !json.Valid(answer.Answer) {
		return
	}
	if !exists(c.dir) {
		flakeDir := filepath.Dir(c.dir)
		_ = os.RemoveAll(flakeDir)
		pruneOlder(filepath.Dir(flakeDir), time.Now().Add(-cacheLifetime))
		_ = os.MkdirAll(c.dir, 0o700)
	}
	entry := string(compactJSON(answer))
	_ = os.WriteFile(c.path(q), []byte(hashName(entry)+"\n"+entry), 0o600)
}

func (c answerCache) clear() { _ = os.RemoveAll(c.dir) }
