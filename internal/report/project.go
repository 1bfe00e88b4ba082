package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

// ProjectPlan writes the plan of each release that has anything to say, and then a table of them all.
func ProjectPlan(w io.Writer, style Style, project *result.ProjectPlan, detail Detail) {
	var sections []string
	var rows [][]string
	for _, t := range project.Targets {
		if hasNews(t) {
			var plan strings.Builder
			Plan(&plan, style, t.Plan, detail)
			sections = append(sections, plan.String())
		}
		paint := style.Text
		if t.Refused {
			paint = style.Red
		}
		rows = append(rows, []string{clean(clusterOf(t)), clean(t.Release), clean(t.Namespace), paint(targetSummary(t))})
	}
	title := style.Bold(projectTitle(project)) + style.Dim(projectPlace(project))
	table := grid(style, []string{"CONTEXT", "RELEASE", "NAMESPACE", "PLAN"}, rows)
	writeSections(w, append(sections, title+"\n"+table, findingsSection(style, project.Findings), notesSection(style, project.Notes),
		summaryLine(style, projectSummary(project), project.Refused))...)
}

// hasNews reports whether a target's plan says more than its row in the table.
func hasNews(t *result.TargetPlan) bool {
	return t.HasChanges || len(t.Findings)+len(t.Forecast)+len(t.Notes) > 0 || slices.ContainsFunc(t.Changes, noteworthy)
}

func clusterOf(t *result.TargetPlan) string { return cmp.Or(t.Context, t.Server) }

func projectName[T any](project result.Project[T]) string {
	if project.Environment == "" {
		return "project " + project.Project
	}
	return fmt.Sprintf("project %s, environment %s", project.Project, project.Environment)
}

func projectTitle(project *result.ProjectPlan) string {
	return "Plan for " + projectName(project.Project)
}

func projectPlace(project *result.ProjectPlan) string {
	if len(project.Clusters) == 0 {
		return ""
	}
	return " (on " + strings.Join(project.Clusters, ", then ") + ")"
}

var absences = map[result.Absence]string{result.Removed: "removed from the file", result.Disabled: "disabled"}

// targetSummary is a target's plan in a line.
func targetSummary(t *result.TargetPlan) string {
	text := planSummary(t.Plan)
	switch {
	case t.Operation == "" && t.Reason != "":
		text = t.Reason
	case t.HasChanges && t.Operation != "":
		text = string(t.Operation) + ": " + text
	}
	if t.Absence != "" {
		return absences[t.Absence] + "; " + text
	}
	return text
}

func projectSummary(project *result.ProjectPlan) string {
	changed := countFunc(project.Targets, func(t *result.TargetPlan) bool { return t.HasChanges })
	refused := countFunc(project.Targets, func(t *result.TargetPlan) bool { return t.Refused })
	all := phrase.Count(len(project.Targets), "release")
	switch {
	case refused > 0:
		return fmt.Sprintf("Refused, for %d of %s.", refused, all)
	case project.Refused:
		return "Refused."
	case changed == 0:
		return "No changes: " + all + "."
	}
	return fmt.Sprintf("Changes to %d of %s.", changed, all)
}

// ProjectOutcome writes what is done, paused, failed and not started, and what to do
// next. The plan has been shown before, and the error is the caller's to print.
func ProjectOutcome(w io.Writer, style Style, project *result.ProjectPlan) {
	var sections, totals []string
	var rows [][]string
	counts := map[result.Progress]int{}
	for _, t := range project.Targets {
		if t.ChartNotes != "" && t.HasChanges || t.RolledBackTo > 0 || len(t.Messages) > 0 && t.Progress != result.TargetLeft {
			var outcome strings.Builder
			Outcome(&outcome, style, t.Outcome)
			sections = append(sections, style.Dim(t.Release+" on "+clusterOf(t)+":")+"\n"+strings.TrimLeft(outcome.String(), "\n"))
		}
		revision, paint := "", statePaint(style, t.State)
		if t.State != "" {
			revision = strconv.Itoa(cmp.Or(t.Revision, t.RolledBackTo))
		}
		if t.Progress == result.TargetFailed {
			paint = style.Red
		}
		remark := strings.Trim(absences[t.Absence]+"; "+cmp.Or(t.Reason, t.Error), "; ")
		if t.Progress == result.TargetDone && t.Operation == result.OperationDelete {
			remark = strings.Trim(remark+"; deleted", "; ")
		}
		counts[t.Progress]++
		rows = append(rows, []string{clean(clusterOf(t)), clean(t.Release), clean(t.Namespace), paint(progressWords(t.Progress)), revision, fit(cleanLines(remark)[0], 100)})
	}
	for _, progress := range []result.Progress{result.TargetDone, result.TargetUnready, result.TargetPaused, result.TargetFailed, result.TargetNotStarted, result.TargetLeft} {
		if counts[progress] > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", counts[progress], progressWords(progress)))
		}
	}
	if len(rows) == 0 {
		return
	}
	table := grid(style, []string{"CONTEXT", "RELEASE", "NAMESPACE", "RESULT", "REVISION", "REMARK"}, rows)
	fmt.Fprintln(w)
	writeSections(w, append(sections, table, style.Bold(strings.Join(totals, ", ")+".")+"\n"+cleanText(strings.Join(project.Messages, "\n"), ""))...)
}

func progressWords(progress result.Progress) string {
	return strings.ReplaceAll(string(progress), "-", " ")
}

// ProjectStatus writes the status of each release that is not ready, and then a table of them all.
func ProjectStatus(w io.Writer, style Style, project *result.Project[result.TargetStatus]) {
	var sections []string
	var rows [][]string
	for _, t := range project.Targets {
		revision, updated := "", ""
		if t.State != result.NotInstalled {
			revision, updated = strconv.Itoa(t.Revision), timestamp(t.Updated)
		}
		if t.State != result.NotInstalled && (t.State != result.Ready || len(t.Notes) > 0 || len(project.Targets) == 1) {
			var status strings.Builder
			Status(&status, style, t.Status)
			sections = append(sections, style.Dim("On "+t.Context+":")+"\n"+status.String())
		}
		rows = append(rows, []string{
			clean(t.Context), clean(t.Release), clean(t.Namespace), statePaint(style, t.State)(string(t.State)), revision, updated, absences[t.Absence],
		})
	}
	table := grid(style, []string{"CONTEXT", "RELEASE", "NAMESPACE", "STATE", "REVISION", "UPDATED", "REMARK"}, rows)
	writeSections(w, append(sections, style.Bold("Status of "+projectName(*project))+"\n"+table)...)
}

// overview is a table of releases by cluster.
type overview struct {
	Clusters []string
	Rows     []overviewRow
}

type overviewRow struct {
	Name string
	// Cells has a target, or nil, for each cluster.
	Cells []*result.TargetPlan
}

func overviewOf(project *result.ProjectPlan) overview {
	o := overview{Clusters: project.Clusters}
	if len(o.Clusters) == 0 {
		o.Clusters = []string{"snapshot"}
	}
	for _, t := range project.Targets {
		name := t.Namespace + "/" + t.Release
		i := slices.IndexFunc(o.Rows, func(row overviewRow) bool { return row.Name == name })
		if i < 0 {
			i, o.Rows = len(o.Rows), append(o.Rows, overviewRow{name, make([]*result.TargetPlan, len(o.Clusters))})
		}
		o.Rows[i].Cells[max(slices.Index(o.Clusters, clusterOf(t)), 0)] = t
	}
	return o
}

// worstTargetsFirst leaves out those that have nothing to say.
func worstTargetsFirst(project *result.ProjectPlan) []*result.TargetPlan {
	targets := slices.DeleteFunc(slices.Clone(project.Targets), func(t *result.TargetPlan) bool { return !hasNews(t) })
	return ranked(targets, []int{0, 1, 2, 3}, func(t *result.TargetPlan) int {
		return slices.Index([]bool{t.Refused, t.Count(result.Delete)+t.Count(result.Replace) > 0, t.HasChanges, true}, true)
	})
}
