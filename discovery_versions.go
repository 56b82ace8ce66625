//go:build !core

// A package's versions across nixpkgs' history, which no flake holds. This is
// discovery's one network call, and it sends the package's name alone.

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	statusOffline status = "offline"

	defaultVersionsURL = "https://search.devbox.sh"
	versionsTimeout    = 15 * time.Second
	versionsLifetime   = time.Hour
	maxVersionsBytes   = 16 << 20
)

// A name may hold an @ of its own, as nodePackages.@angular/cli does.
var nameAtVersion = regexp.MustCompile(`^(.+)@(\d[^@]*)$`)

type versionHit struct {
	Version string `json:"version"`
	Commit  string `json:"commit"`
	Date    string `json:"date,omitempty"`
	Attr    string `json:"attr,omitempty"` // where it is not the package's name
}

type release struct {
	Version     string `json:"version"`
	CommitHash  string `json:"commit_hash"`
	LastUpdated int64  `json:"last_updated"`
	Systems     map[string]struct {
		AttrPaths []string `json:"attr_paths"`
	} `json:"systems"`
}

func (c *call) packageVersions(ctx context.Context, name string) (envelope, error) {
	var wanted string
	if parts := nameAtVersion.FindStringSubmatch(name); parts != nil {
		name, wanted = parts[1], parts[2]
	}
	address := strings.TrimSuffix(cmp.Or(c.env.get("NIX_AGENT_VERSIONS_URL"), defaultVersionsURL), "/") + "/v1/pkg?name=" + url.QueryEscape(name)
	dir := c.cachePath("versions")
	pruneOlder(dir, versionsLifetime)
	cached := filepath.Join(dir, hashName(address))
	var releases []release
	if content, _ := os.ReadFile(cached); json.Unmarshal(content, &releases) != nil {
		var err error
		if releases, err = fetchReleases(ctx, address, min(versionsTimeout, c.commandTimeout)); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		_ = writeWithFolders(cached, compactJSON(releases), 0o600)
	}
	if len(releases) == 0 {
		return nil, notFound(kindPackage, name, nil)
	}
	if wanted != "" {
		releases = slices.DeleteFunc(releases, func(r release) bool { return !strings.HasPrefix(r.Version+".", wanted+".") })
	}
	if len(releases) == 0 {
		return nil, fail(statusNotFound, fmt.Sprintf("%s has no version %s", name, wanted), "Pass a shorter version, or none.")
	}
	result := &infoResult{Name: name}
	for _, r := range releases {
		hit := versionHit{Version: plainText(r.Version), Commit: plainText(r.CommitHash)}
		if r.LastUpdated > 0 {
			hit.Date = time.Unix(r.LastUpdated, 0).UTC().Format(time.DateOnly)
		}
		if attrs := r.Systems[c.nixSystem()].AttrPaths; len(attrs) > 0 && attrs[0] != name {
			hit.Attr = plainText(attrs[0])
		}
		result.Versions = append(result.Versions, hit)
	}
	if result.Versions = fitting(result.Versions, maxSearchBytes); len(result.Versions) < len(releases) {
		result.Note = fmt.Sprintf("These are the newest of %d. For older ones, pass a name such as %s@3.9.", len(releases), name)
	}
	return result, nil
}

func fetchReleases(ctx context.Context, address string, timeout time.Duration) (releases []release, err error) {
	response, body, err := fetch(ctx, timeout, maxVersionsBytes, http.MethodGet, address, nil, nil)
	switch {
	case response == nil:
		return nil, fail(statusOffline, err.Error(), "Versions need the network. Kind package gives the locked version offline.")
	case response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusBadRequest:
		return []release{}, nil
	case err == nil && response.StatusCode != http.StatusOK:
		err = fmt.Errorf("status %s", response.Status)
	case err == nil:
		err = json.Unmarshal(body, &releases)
	}
	if err != nil {
		return nil, fail(statusFailed, "the versions service gave no list: "+err.Error(), "Try again later.")
	}
	return releases, nil
}
