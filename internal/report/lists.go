package report

import "slices"

// ranked returns a copy of items, stably sorted by the place of each one's key in order.
func ranked[T any, K comparable](items []T, order []K, key func(T) K) []T {
	return slices.SortedStableFunc(slices.Values(items), func(a, b T) int {
		return slices.Index(order, key(a)) - slices.Index(order, key(b))
	})
}

// countFunc returns how many of the items match.
func countFunc[T any](items []T, matches func(T) bool) int {
	n := 0
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

// texts writes each of the items.
func texts[T any](items []T, write func(T) string) []string {
	written := make([]string, len(items))
	for i, item := range items {
		written[i] = write(item)
	}
	return written
}
