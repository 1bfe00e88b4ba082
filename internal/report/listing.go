package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/report/nodemap"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Listing is what some simulation says of a cluster's workloads, in any format.
type Listing struct {
	Title, Summary string
	// Tone is the summary's: completes, warning or error.
	Tone string
	// Entries have the worst first. The Verdict of each is its label, and Tones has the tone of each label.
	Entries []result.Forecast
	Tones   map[result.Verdict]string
	Notes   []string
	// Snapshot gives the map its nodes, of which Drained are marked.
	Snapshot *snapshot.Snapshot
	Drained  []string
}

// Text puts the worst last, beside the summary.
func (l Listing) Text(w io.Writer, style Style) {
	paints := map[string]func(string) string{"completes": style.Green, "warning": style.Yellow, "error": style.Red}
	var b strings.Builder
	for _, e := range slices.Backward(l.Entries) {
		fmt.Fprintf(&b, "%s %s %s\n", paints[l.Tones[e.Verdict]](string(e.Verdict)+":"), style.Bold(e.Object), style.Text(e.Headline))
		for _, detail := range e.Details {
			fmt.Fprintf(&b, "  %s\n", style.Text(detail))
		}
		for _, remedy := range e.Remedies {
			fmt.Fprintf(&b, "  Simulated remedy: %s\n", style.Cyan(remedy))
		}
	}
	if b.Len() > 0 {
		b.WriteString("\n")
	}
	for _, note := range l.Notes {
		b.WriteString(defuse(style.Text(note)) + "\n")
	}
	fmt.Fprint(w, style.wrap(b.String()+paints[l.Tone](l.Summary)+"\n"))
}

// Markdown writes a comment.
func (l Listing) Markdown(w io.Writer) error {
	var c comment
	c.heading(l.Title, c.prose(l.Summary), "")
	c.section("Workloads", texts(l.Entries, c.verdict), commentLimit*3/4)
	c.section("Notes", texts(l.Notes, c.note), commentLimit/10)
	_, err := io.WriteString(w, c.String())
	return err
}

// HTML writes one self-contained page.
func (l Listing) HTML(w io.Writer) error {
	page := htmlPage{Title: l.Title, Summary: l.Summary, Tone: l.Tone, Notes: l.Notes, MapNote: "Old pods run now. New pods stand where one simulated run put them."}
	pods := nodemap.Planned(&result.Plan{Forecast: l.Entries, Snapshot: l.Snapshot})
	page.draw(l.Snapshot, pods, l.Entries, 0)
	page.Map = nodemap.Draw(l.Snapshot, pods, []result.Refusal{{Reason: "it is drained", Nodes: l.Drained}})
	return page.write(w)
}
