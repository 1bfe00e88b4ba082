package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

// Status writes a release's state, its workloads, and what is not ready.
func Status(w io.Writer, style Style, status *result.Status) {
	var head, problems strings.Builder
	fmt.Fprintf(&head, "Release %s is %s at revision %d%s\n", style.Bold(status.Release),
		statePaint(style, status.State)(string(status.State)), status.Revision, style.Dim(" ("+statusFacts(status)+")"))
	for _, remark := range statusRemarks(status) {
		fmt.Fprintf(&head, "  %s\n", cleanText(remark, "  "))
	}
	var rows [][]string
	for _, workload := range status.Workloads {
		paint := style.Text
		if workload.Ready < workload.Replicas {
			paint = style.Yellow
		}
		rows = append(rows, []string{
			clean(workload.Object), paint(fmt.Sprintf("%d/%d", workload.Ready, workload.Replicas)),
			fmt.Sprintf("%d/%d", workload.Updated, workload.Replicas), batchText(workload.Batch),
		})
	}
	workloads := grid(style, []string{"WORKLOAD", "READY", "UPDATED", "BATCH"}, rows)
	for _, problem := range status.Problems {
		fmt.Fprintf(&problems, "%s: %s\n", style.Yellow(problem.Object), cleanText(problem.Message, "    "))
	}
	writeSections(w, append([]string{style.wrap(head.String()), workloads, gatesSection(style, status.Gates), problems.String(), notesSection(style, status.Notes)}, rollouts(style, status)...)...)
}

func batchText(batch int) string {
	if batch == 0 {
		return ""
	}
	return strconv.Itoa(batch)
}

func statusFacts(status *result.Status) string {
	return fmt.Sprintf("namespace %s, %s, updated %s", status.Namespace, phrase.Count(status.Objects, "object"), timestamp(status.Updated)) + originFacts(status.Origin)
}

func statusRemarks(status *result.Status) []string {
	var remarks []string
	if status.Message != "" {
		remarks = append(remarks, status.Message)
	}
	if status.LockedBy != "" {
		remarks = append(remarks, "It is being changed by "+status.LockedBy+".")
	}
	return remarks
}

// History writes one row a revision, oldest first.
func History(w io.Writer, style Style, history *result.History) {
	var rows [][]string
	for _, revision := range history.Revisions {
		operation := string(revision.Operation)
		if revision.RollbackTo > 0 {
			operation += fmt.Sprintf(" to %d", revision.RollbackTo)
		}
		if len(revision.SkippedGates) > 0 {
			operation += " (--skip-gates: " + strings.Join(revision.SkippedGates, ", ") + ")"
		}
		rows = append(rows, []string{
			strconv.Itoa(revision.Number), statePaint(style, revision.State)(string(revision.State)), clean(operation),
			strconv.Itoa(revision.Objects), timestamp(revision.Time), clean(revision.By), chartCell(revision.Origin), commitCell(revision.Origin), cleanLines(revision.Message)[0],
		})
	}
	header := []string{"REVISION", "STATE", "OPERATION", "OBJECTS", "TIME", "BY", "CHART", "COMMIT", "MESSAGE"}
	fmt.Fprint(w, cmp.Or(grid(style, header, rows), "No revisions.\n"))
}

// List writes one row a release.
func List(w io.Writer, style Style, listing *result.Listing) {
	var rows [][]string
	for _, r := range listing.Releases {
		rows = append(rows, []string{
			clean(r.Release), clean(r.Namespace), strconv.Itoa(r.Revision), statePaint(style, r.State)(string(r.State)),
			strconv.Itoa(r.Objects), timestamp(r.Updated), chartCell(r.Origin), commitCell(r.Origin), cleanLines(r.Message)[0],
		})
	}
	header := []string{"RELEASE", "NAMESPACE", "REVISION", "STATE", "OBJECTS", "UPDATED", "CHART", "COMMIT", "MESSAGE"}
	fmt.Fprint(w, cmp.Or(grid(style, header, rows), "No releases.\n"))
}

// timestamp is in UTC, so that two people who compare notes see the same.
func timestamp(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}
