package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

// leastRoom is what a release's plan needs to be worth showing in a comment.
const leastRoom = 3000

// ProjectMarkdown writes a project's plan as one pull request comment: a table of
// releases by cluster, and then their plans, which share the room that is left.
func ProjectMarkdown(w io.Writer, project *result.ProjectPlan) error {
	var c comment
	c.heading(projectTitle(project), projectSummary(project), projectPlace(project))
	cell := func(text string) string { return strings.ReplaceAll(text, "|", `\|`) + " | " }
	table := overviewOf(project)
	head := "| Release | "
	for _, cluster := range table.Clusters {
		head += cell(codeSpan(cluster))
	}
	rows := []string{head + "\n|" + strings.Repeat(" --- |", len(table.Clusters)+1) + "\n"}
	for _, row := range table.Rows {
		line := "| " + cell(codeSpan(row.Name))
		for _, t := range row.Cells {
			switch {
			case t == nil:
				line += cell("")
			case t.Refused:
				line += cell("**" + c.prose(targetSummary(t)) + "**")
			default:
				line += cell(c.prose(targetSummary(t)))
			}
		}
		rows = append(rows, line+"\n")
	}
	c.section("Releases", rows, commentLimit/3)
	c.section("Notes", append(texts(project.Findings, c.finding), texts(project.Notes, c.note)...), commentLimit/10)

	targets := worstTargetsFirst(project)
	whole, rest := make([]*comment, len(targets)), 0
	for i, t := range targets {
		whole[i] = planComment(t.Plan, commentLimit)
		rest += whole[i].Len()
	}
	for i, t := range targets {
		left, part := commentLimit-c.Len()-len(cutNote)-len(targets)-100, whole[i]
		// Each may have what the rest leave, and else an even share.
		rest -= part.Len()
		if room := min(left, max(left-rest, left/(len(targets)-i), leastRoom)); part.Len() > room {
			part = planComment(t.Plan, room)
		}
		if left < leastRoom || part.Len() > left {
			fmt.Fprintf(&c, "\nAnd %s.\n", phrase.Count(len(targets)-i, "more release"))
			c.cut = true
			break
		}
		c.WriteString("\n" + part.String())
		c.cut = c.cut || part.cut
	}
	return c.writeTo(w)
}

// ProjectHTML writes a project's plan as one self-contained page.
func ProjectHTML(w io.Writer, project *result.ProjectPlan) error {
	table := overviewOf(project)
	page := htmlPage{
		Title: projectTitle(project), Place: strings.Trim(projectPlace(project), " ()"), Summary: projectSummary(project),
		Findings: project.Findings, Notes: project.Notes, Overview: &table, Anchors: map[*result.TargetPlan]string{},
	}
	if project.Refused {
		page.Tone = string(result.Failed)
	}
	for i, t := range worstTargetsFirst(project) {
		plan := *t.Plan
		// Each map names every node, so only the first few releases get any.
		if i >= maxMaps {
			plan.Snapshot = nil
		}
		part := pageOf(&plan)
		part.Anchor = fmt.Sprintf("release-%d-", i+1)
		page.Parts, page.Anchors[t] = append(page.Parts, part), part.Anchor+"plan"
	}
	return page.write(w)
}
