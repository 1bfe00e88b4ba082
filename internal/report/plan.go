package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

// Detail says how much of a diff a text report shows.
type Detail bool

const (
	// Brief gives a new or deleted object one line, and cuts a very long diff.
	Brief Detail = false
	// Full shows every field.
	Full Detail = true
)

const briefRows = 200

// Plan writes a plan for a terminal. The verdicts and the totals come last,
// where they stay in view at the prompt however long the diff is.
func Plan(w io.Writer, style Style, plan *result.Plan, detail Detail) {
	var changes, forecasts strings.Builder
	spaced := false
	for _, change := range plan.Changes {
		if !noteworthy(change) {
			continue
		}
		body := changeBody(style, change, detail)
		if changes.Len() > 0 && (spaced || body != "") {
			changes.WriteString("\n")
		}
		changes.WriteString(changeHead(style, change) + "\n" + body)
		spaced = body != ""
	}
	findings := findingsSection(style, plan.Findings)
	if plan.RBAC != "" {
		findings += fmt.Sprintf("\n%s\n%s", style.Bold("An administrator can grant those rights by applying this:"), cleanText(plan.RBAC, ""))
	}
	Forecast(&forecasts, style, plan.Forecast)
	writeSimulatedSteps(&forecasts, style, plan)
	title := ""
	if plan.Release != "" || plan.Context != "" {
		title = style.Bold(planTitle(plan)) + style.Dim(planPlace(plan))
	}
	for _, line := range chartLines(plan) {
		title += "\n" + style.Dim(line)
	}
	writeSections(w, title, changes.String(), hookLines(style, plan.Hooks),
		labelImpact(style, "Impact of the node labels", slices.Concat(plan.Impact, plan.AlsoAffected)),
		findings, forecasts.String(), notesSection(style, plan.Notes), summaryLine(style, planSummary(plan), plan.Refused))
}

func summaryLine(style Style, summary string, refused bool) string {
	if refused {
		return style.Red(summary)
	}
	return style.Bold(summary)
}

// writeSections puts one blank line between those that are not empty.
func writeSections(w io.Writer, sections ...string) {
	gap := ""
	for _, section := range sections {
		if section = strings.Trim(section, "\n"); section != "" {
			fmt.Fprintf(w, "%s%s\n", gap, section)
			gap = "\n"
		}
	}
}

func notesSection(style Style, notes []string) string {
	lines := texts(notes, func(note string) string { return style.Dim("note:") + " " + cleanText(note, "      ") })
	return style.wrap(strings.Join(lines, "\n"))
}

// planNotes are for the formats that have no section for charts, hooks or node labels.
func planNotes(plan *result.Plan) []string {
	return slices.Concat(chartLines(plan), texts(plan.Hooks, hookNote), plan.Notes, texts(plan.Impact, impactNote), texts(plan.AlsoAffected, impactNote))
}

func noteworthy(change result.Change) bool {
	return change.Action != result.Unchanged || len(changeRemarks(change)) > 0
}

func changeHead(style Style, change result.Change) string {
	sign, paint := "=", style.Dim
	switch change.Action {
	case result.Create:
		sign, paint = "+", style.Green
	case result.Update:
		sign, paint = "~", style.Yellow
	case result.Replace:
		sign, paint = "!", style.Red
	case result.Delete:
		sign, paint = "-", style.Red
	case result.NotCompared:
		return paint("? not compared") + " " + style.Bold(change.Object)
	}
	return paint(fmt.Sprintf("%s %-7s", sign, change.Action)) + " " + style.Bold(change.Object)
}

func changeBody(style Style, change result.Change, detail Detail) string {
	var b strings.Builder
	for _, remark := range changeRemarks(change) {
		fmt.Fprintf(&b, "    %s\n", cleanText(remark, "      "))
	}
	if detail == Brief && (change.Action == result.Create || change.Action == result.Delete) {
		return b.String()
	}
	rows := diffRows(change.Fields)
	for i, row := range rows {
		if detail == Brief && i == briefRows {
			fmt.Fprintf(&b, "    %s\n", style.Dim(fmt.Sprintf("and %s: plan --full shows all", phrase.Count(len(rows)-i, "more line"))))
			break
		}
		paint := style.Dim
		switch row.Op {
		case result.OpAdd:
			paint = style.Green
		case result.OpRemove:
			paint = style.Red
		case result.OpChange:
			paint = style.Yellow
		}
		fmt.Fprintf(&b, "    %s\n", paint(row.Sign()+" "+row.Text))
	}
	return b.String()
}

// changeRemarks is all that a change says beside its diff. It is not yet clean.
func changeRemarks(change result.Change) []string {
	var remarks []string
	if change.Reason != "" {
		remarks = append(remarks, change.Reason)
	}
	if change.Adopted {
		remarks = append(remarks, "adopted: it exists, and belongs to no release")
	}
	if change.TakenFrom != "" {
		remarks = append(remarks, "taken over from "+change.TakenFrom)
	}
	for _, drift := range change.Drift {
		switch {
		case drift.Field == "":
			remarks = append(remarks, "drift: it was deleted outside berth")
		case drift.Manager == "":
			remarks = append(remarks, "drift: "+drift.Field+" was changed outside berth")
		default:
			remarks = append(remarks, "drift: "+drift.Field+" was changed by "+drift.Manager)
		}
	}
	for _, data := range change.Along {
		remarks = append(remarks, "deleted with it: "+data)
	}
	return append(remarks, change.Notes...)
}

func planTitle(plan *result.Plan) string {
	switch {
	case plan.Release == "":
		return "Plan"
	case plan.Operation == result.OperationAbort && plan.RollbackTo != 0:
		return fmt.Sprintf("Plan to abort the rollout of %s, back to revision %d", plan.Release, plan.RollbackTo)
	case plan.Operation == result.OperationRollback:
		return fmt.Sprintf("Plan to roll back %s to revision %d", plan.Release, plan.RollbackTo)
	case plan.Operation == "" || !plan.HasChanges:
		return "Plan for " + plan.Release
	}
	return fmt.Sprintf("Plan to %s %s", plan.Operation, plan.Release)
}

// planPlace follows the title, so that nobody confirms a change to the wrong cluster.
func planPlace(plan *result.Plan) string {
	var parts []string
	if plan.Namespace != "" {
		parts = append(parts, "namespace "+plan.Namespace)
	}
	if plan.Context != "" {
		parts = append(parts, "context "+plan.Context)
	} else if plan.Server != "" {
		parts = append(parts, "server "+plan.Server)
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

// planSummary is the plan in a sentence or two.
func planSummary(plan *result.Plan) string {
	var parts []string
	for _, action := range []result.Action{result.Create, result.Update, result.Replace, result.Delete, result.Keep} {
		if n := plan.Count(action); n > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", n, action))
		}
	}
	if n := plan.Count(result.Unchanged); n > 0 {
		parts = append(parts, fmt.Sprintf("%d unchanged", n))
	}
	if n := plan.Count(result.NotCompared); n > 0 {
		parts = append(parts, fmt.Sprintf("%d not compared", n))
	}
	totals := strings.Join(parts, ", ") + "."
	switch {
	case plan.Refused && len(parts) == 0:
		return refusal(plan)
	case plan.Refused:
		return totals + " " + refusal(plan)
	case len(parts) == 0 && len(plan.Forecast) > 0:
		return "Forecast: " + verdictTotals(plan.Forecast) + "."
	case len(parts) == 0 && plan.HasChanges:
		return "Only the release's record changes."
	case len(parts) == 0 && plan.Server == "":
		return "No workload rolls out."
	case len(parts) == 0:
		return "No changes."
	case !plan.HasChanges && plan.Count(result.NotCompared) > 0:
		return "No changes in what could be compared: " + totals
	case !plan.HasChanges:
		return "No changes: " + totals
	case countVerdict(plan.Forecast, result.Completes) < len(plan.Forecast):
		return totals + " Forecast: " + verdictTotals(plan.Forecast) + "."
	}
	return totals
}

func refusal(plan *result.Plan) string {
	var causes []string
	if n := countFunc(plan.Findings, isError); n > 0 {
		causes = append(causes, phrase.Count(n, "error"))
	}
	if n := countVerdict(plan.Forecast, result.Wedges); n > 0 {
		causes = append(causes, phrase.Count(n, "workload")+" would wedge")
	}
	if len(causes) == 0 {
		return "Refused."
	}
	return "Refused: " + strings.Join(causes, ", and ") + "."
}

// worstFirst is the order in which verdicts deserve attention.
var worstFirst = []result.Verdict{result.Wedges, result.MayWedge, result.NeedsNodes, result.Unknown, result.Completes}

func countVerdict(workloads []result.Forecast, verdict result.Verdict) int {
	return countFunc(workloads, func(w result.Forecast) bool { return w.Verdict == verdict })
}

func verdictTotals(workloads []result.Forecast) string {
	var parts []string
	for _, verdict := range worstFirst {
		if n := countVerdict(workloads, verdict); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, verdict))
		}
	}
	return strings.Join(parts, ", ")
}
