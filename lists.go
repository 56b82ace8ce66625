// What the slices package lacks, and lists that are cut to fit an envelope.

package main

import (
	"maps"
	"slices"
)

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
		room -= len(compactJSON(item)) + 1
		if room < 0 {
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

func newNameList(names []string, room int) nameList {
	if len(names) == 0 {
		return nameList{}
	}
	return nameList{len(names), fitting(names, room)}
}

// find points at the first item that matches, or is nil.
func find[T any](items []T, matches func(T) bool) *T {
	if at := slices.IndexFunc(items, matches); at >= 0 {
		return &items[at]
	}
	return nil
}

func sortedUnion(lists ...[]string) []string {
	union := slices.Concat(lists...)
	slices.Sort(union)
	return slices.Compact(union)
}

func keysOf[V any](table map[string]V) []string { return slices.Sorted(maps.Keys(table)) }

func mapped[T, U any](items []T, convert func(T) U) (converted []U) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
