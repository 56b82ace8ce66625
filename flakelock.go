// Reading flake.lock, to know the inputs without fetching any.

package main

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strings"
)

type flakeLock struct {
	Root  string
	Nodes map[string]lockNode
}

type lockNode struct {
	Inputs map[string]json.RawMessage // a node's key, or a list of names to follow
	Locked map[string]json.RawMessage
	Flake  *bool
}

type lockedInput struct{ name, narHash, rev, storePath string }

func (r flakeRef) lockText() string {
	text, _ := readSource(below(r.dir, "flake.lock"))
	return text
}

// readLock is empty for a lock that is missing or broken, which Nix reports.
func readLock(flake flakeRef) (lock flakeLock) {
	_ = json.Unmarshal([]byte(flake.lockText()), &lock)
	return lock
}

func (n lockNode) locked(field string) (text string) {
	_ = json.Unmarshal(n.Locked[field], &text)
	return text
}

// inputs names each by the shortest way to it from the flake.
func (l flakeLock) inputs(storeDir string) (inputs []lockedInput) {
	names := map[string]string{l.Root: ""}
	for queue := []string{l.Root}; len(queue) > 0; queue = queue[1:] {
		parent := l.Nodes[queue[0]]
		for _, name := range keysOf(parent.Inputs) {
			var key string
			_ = json.Unmarshal(parent.Inputs[name], &key)
			if _, seen := names[key]; seen || key == "" {
				continue
			}
			names[key], queue = strings.TrimPrefix(names[queue[0]]+"/"+name, "/"), append(queue, key)
			if narHash := l.Nodes[key].locked("narHash"); narHash != "" {
				inputs = append(inputs, lockedInput{names[key], narHash, l.Nodes[key].locked("rev"), sourceStorePath(storeDir, narHash)})
			}
		}
	}
	return inputs
}

// sourceStorePath is where Nix keeps a source with this hash, worked out as in
// its manual's "Store Path Specification", so that naming it fetches nothing.
func sourceStorePath(storeDir, narHash string) string {
	content, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(narHash, "sha256-"))
	full := sha256.Sum256([]byte("source:sha256:" + hex.EncodeToString(content) + ":" + storeDir + ":source"))
	var folded [21]byte // 20, and one that the last digit reads past them
	for i, b := range full {
		folded[i%20] ^= b
	}
	var digits []byte
	for bit := 155; bit >= 0; bit -= 5 {
		pair := int(folded[bit/8]) | int(folded[bit/8+1])<<8
		digits = append(digits, "0123456789abcdfghijklmnpqrsvwxyz"[pair>>(bit%8)&31])
	}
	return storeDir + "/" + string(digits) + "-source"
}
