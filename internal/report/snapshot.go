package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Snapshot says what was saved, and what could not be.
func Snapshot(w io.Writer, style Style, s *snapshot.Snapshot, where string) {
	others := 0
	for kind, n := range s.Counts() {
		if kind != snapshot.Node && kind != snapshot.Pod {
			others += n
		}
	}
	fmt.Fprintf(w, "Saved %s, %s and %s to %s.\n",
		phrase.Count(len(s.Nodes), "node"), phrase.Count(len(s.Pods), "pod"), phrase.Count(others, "other object"), style.Text(where))

	var forbidden []string
	for _, resource := range snapshot.Resources() {
		gap := s.Gaps[resource.Kind]
		switch {
		case gap.Reason != snapshot.Forbidden:
		case len(gap.Namespaces) > 0:
			forbidden = append(forbidden, resource.Resource+" outside "+strings.Join(gap.Namespaces, " and "))
		default:
			forbidden = append(forbidden, resource.Resource)
		}
	}
	if len(forbidden) > 0 {
		fmt.Fprintf(w, "%s you may not list %s. A forecast that needs them will say so.\n",
			style.Yellow("warning:"), style.Text(strings.Join(forbidden, ", ")))
	}
}
