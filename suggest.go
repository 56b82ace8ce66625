// Finding the names that a mistyped one was meant to be.

package main

import (
	"cmp"
	"slices"
	"strings"
)

const maxSuggestions = 5

// nearNames returns those of names that resemble typed, the nearest first.
func nearNames(typed string, names []string) []string {
	typed = strings.ToLower(typed)
	tolerance := min(3, 1+len(typed)/5)
	distances := map[string]int{}
	var near []string
	for _, name := range names {
		lower := strings.ToLower(name)
		distance := tolerance + 1
		if max(len(lower)-len(typed), len(typed)-len(lower)) <= tolerance {
			distance = min(distance, editDistance(typed, lower))
		}
		overlaps := min(len(typed), len(lower)) >= 3 && (strings.Contains(lower, typed) || strings.HasPrefix(typed, lower))
		if distance <= tolerance || overlaps {
			near, distances[name] = append(near, name), distance
		}
	}
	slices.SortStableFunc(near, func(a, b string) int {
		return cmp.Or(distances[a]-distances[b], len(a)-len(b))
	})
	return near[:min(len(near), maxSuggestions)]
}

// editDistance counts two swapped neighbours as one edit.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			substitution := previous[j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			row[j] = min(substitution, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}

// didYouMean is a sentence to append to a refusal, or "".
func didYouMean(typed string, names []string) string {
	if near := nearNames(typed, names); len(near) > 0 {
		return " Did you mean " + near[0] + "?"
	}
	return ""
}
