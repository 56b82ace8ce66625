// What the slices package lacks, and lists that are cut to fit an envelope.

package main

import "slices"

const maxListBytes = 1500

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

// fitting is the longest head of items whose JSON takes at most room bytes.
func fitting[T any](items []T, room int) []T {
	for i, item := range items {
		if room -= len(compactJSON(item)) + 1; room < 0 {
			return items[:i]
		}
	}
	return items
}

// without needs others sorted.
func without(paths, others []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, found := slices.BinarySearch(others, path)
		return found
	})
}

// nameList is a list that may be cut, with its whole length.
type nameList struct {
	Count int      `json:"count"`
	Names []string `json:"names,omitempty"`
}

func newNameList(names []string) nameList {
	return nameList{len(names), fitting(names, maxListBytes)}
}
