package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// didYouMean returns the end of a message that offers the nearest name, or
// nothing if none is near.
func didYouMean(name string, names []string) string {
	if meant := nearest(name, names); meant != "" {
		return fmt.Sprintf(": did you mean %q?", meant)
	}
	return ""
}

// nearest returns the one of names that name is most likely a slip for, or "".
// The answer does not depend on their order.
func nearest(name string, names []string) string {
	typed := fold(name)
	limit := max(1, min(len(typed)/3, 4))
	best, bestCost := "", limit+1
	for _, candidate := range names {
		folded := fold(candidate)
		cost := limit + 1
		if abs(len(folded)-len(typed)) <= limit {
			cost = editDistance(typed, folded)
		}
		// A name cut short, or with a word added, is a weaker guess than a slip.
		if cost > limit && min(len(typed), len(folded)) >= 4 && (strings.HasPrefix(folded, typed) || strings.HasPrefix(typed, folded)) {
			cost = limit
		}
		if cost < bestCost || cost == bestCost && candidate < best {
			best, bestCost = candidate, cost
		}
	}
	return best
}

// closest returns the first of the names that are most like name, however unlike that is.
func closest(name string, names []string) string {
	typed := fold(name)
	// A letter that was left out counts for less than a wrong one.
	cost := func(candidate string) int {
		folded := fold(candidate)
		return 3*editDistance(typed, folded) - 2*max(len(folded)-len(typed), 0)
	}
	if i := slices.IndexFunc(names, func(candidate string) bool { return strings.Contains(fold(candidate), typed) }); i >= 0 {
		return names[i]
	}
	return slices.MinFunc(names, func(a, b string) int { return cmp.Compare(cost(a), cost(b)) })
}

var separators = strings.NewReplacer("-", "", "_", "", ".", "")

// fold drops the case and word separators, which are what people most often forget.
func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

func abs(n int) int { return max(n, -n) }

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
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
		older, previous, row = previous, row, older
	}
	return previous[len(b)]
}
