package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

const labelLineWidth = 100

// LabelPlan writes a label change and its impact, or why it cannot be made.
func LabelPlan(w io.Writer, style Style, r *result.Relabel) {
	if len(r.Failures) > 0 {
		writeLabelFailures(w, style, r.Failures)
		return
	}
	title := style.Bold("Node labels")
	if r.Context != "" {
		title += style.Dim(" (context " + r.Context + ")")
	}
	effects, summary := labelImpact(style, "Impact", slices.Concat(r.Impact, r.AlsoAffected)), ""
	switch {
	case !r.HasChanges():
		summary = "No changes: the labels are as asked already."
	case r.DryRun:
		summary = fmt.Sprintf("Dry run: %s would change, and nothing was written.", phrase.Count(changedNodes(r.Nodes), "node"))
	}
	if effects == "" && r.HasChanges() {
		effects = style.Bold("Impact:") + " none found on any pod, workload or volume."
	}
	writeSections(w, title+"\n"+labelEdits(style, r.Nodes), effects, labelWarnings(style, r.Warnings), summary)
}

// LabelOutcome follows LabelPlan, once the change has been tried.
func LabelOutcome(w io.Writer, style Style, r *result.Relabel) {
	if r.Applied {
		fmt.Fprintf(w, "\n%s\n", style.Green(fmt.Sprintf("Changed %s.", phrase.Count(changedNodes(r.Nodes), "node"))))
	}
	if len(r.Leftovers) > 0 {
		fmt.Fprintf(w, "\n%s\n", style.Red(fmt.Sprintf("Could not put back %s:", phrase.Count(len(r.Leftovers), "node"))))
	}
	for _, left := range r.Leftovers {
		fmt.Fprintf(w, "  %s\n", style.Text(left.String()))
	}
	if len(r.Undo) > 0 {
		fmt.Fprintln(w, "To undo:")
	}
	for _, command := range r.Undo {
		fmt.Fprintf(w, "  %s\n", style.Cyan(command))
	}
}

func changedNodes(nodes []result.NodeEdits) int {
	return countFunc(nodes, func(node result.NodeEdits) bool { return len(node.Edits) > 0 })
}

// nodeGroups gathers the nodes of which the same is to be said, in first-seen order.
type nodeGroups struct {
	order []string
	nodes map[string][]string
}

func (g *nodeGroups) add(text, node string) {
	if g.nodes == nil {
		g.nodes = map[string][]string{}
	}
	if g.nodes[text] == nil {
		g.order = append(g.order, text)
	}
	g.nodes[text] = append(g.nodes[text], node)
}

func writeLabelFailures(w io.Writer, style Style, failures []result.LabelFailure) {
	var groups nodeGroups
	for _, f := range failures {
		groups.add(f.Message, f.Node)
	}
	for _, message := range groups.order {
		text := message
		if nodes := groups.nodes[message]; nodes[0] != "" {
			text = strings.Join(nodes, ", ") + ": " + message
		}
		fmt.Fprintf(w, "%s %s\n", style.Red("error:"), style.Text(text))
	}
}

// labelEdits names every node, above the edits that it shares with others.
func labelEdits(style Style, nodes []result.NodeEdits) string {
	var groups nodeGroups
	for _, node := range nodes {
		var rows strings.Builder
		for _, e := range node.Edits {
			switch {
			case e.From == nil:
				rows.WriteString("    " + style.Green("+ "+e.Key+"="+*e.To) + "\n")
			case e.To == nil:
				rows.WriteString("    " + style.Red("- "+e.Key+"="+*e.From) + "\n")
			default:
				rows.WriteString("    " + style.Yellow(fmt.Sprintf("~ %s=%s (was %q)", e.Key, *e.To, *e.From)) + "\n")
			}
		}
		if rows.Len() == 0 {
			rows.WriteString("    " + style.Dim("unchanged") + "\n")
		}
		groups.add(rows.String(), node.Name)
	}
	var b strings.Builder
	for _, rows := range groups.order {
		b.WriteString(wrapNames(style, "  ", groups.nodes[rows]) + rows)
	}
	return b.String()
}

func wrapNames(style Style, indent string, names []string) string {
	var b strings.Builder
	line := ""
	for i, name := range names {
		if line != "" && len(indent)+len(line)+len(name) >= min(cmp.Or(style.columns, labelLineWidth), labelLineWidth) {
			b.WriteString(indent + defuse(style.Text(strings.TrimSpace(line))) + "\n")
			line = ""
		}
		if line += name; i < len(names)-1 {
			line += ", "
		}
	}
	return b.String() + indent + defuse(style.Text(line)) + "\n"
}

// impactHeadings are in the order in which effects deserve attention.
var impactHeadings = []struct {
	effect  result.Effect
	volumes bool
	heading string
	paint   func(Style, string) string
}{
	{result.DeletedNow, false, "DaemonSet pods deleted at once", Style.Red},
	{result.Stranded, false, "Workloads stranded", Style.Red},
	{result.AtRisk, true, "Volumes that no node could use", Style.Yellow},
	{result.AtRisk, false, "Running pods at risk, since a restarted kubelet may reject them", Style.Yellow},
	{result.Mentions, false, "Custom resources that name a changed label, and may choose other nodes", Style.Yellow},
	{result.TopologyChanged, false, "Spread and affinity rules that rely on a changed key", Style.Yellow},
	{result.CreatedNow, false, "DaemonSet pods created at once", Style.Green},
	{result.NowFits, false, "Pending pods that would now fit", Style.Green},
}

// labelImpact gives a line to each owner and reason, and lists its pods below.
func labelImpact(style Style, title string, items []result.Impact) string {
	var b strings.Builder
	for _, section := range impactHeadings {
		var groups nodeGroups
		for _, item := range items {
			if item.Effect == section.effect && item.IsVolume() == section.volumes {
				subject, member := impactParts(item)
				groups.add(subject+": "+item.Reason, member)
			}
		}
		if len(groups.order) > 0 {
			fmt.Fprintf(&b, "  %s\n", section.paint(style, section.heading+":"))
		}
		for _, line := range groups.order {
			fmt.Fprintln(&b, style.wrap("    "+style.Text(line)))
			if members := slices.DeleteFunc(groups.nodes[line], func(m string) bool { return m == "" }); len(members) > 0 {
				b.WriteString(wrapNames(style, "      ", members))
			}
		}
	}
	if b.Len() == 0 {
		return ""
	}
	return style.Bold(title) + "\n" + b.String()
}

func impactNote(item result.Impact) string {
	return fmt.Sprintf("Node labels: %s: %s: %s.", strings.TrimSuffix(item.Object+" on "+item.Node, " on "), item.Effect, item.Reason)
}

func impactParts(item result.Impact) (subject, member string) {
	subject = item.Object
	if item.Owner != "" {
		subject, member = item.Owner, item.Object[strings.LastIndex(item.Object, "/")+1:]
	}
	if item.Node != "" {
		member = strings.TrimSpace(member + " on " + item.Node)
	}
	return subject, member
}

func labelWarnings(style Style, warnings []string) string {
	var b strings.Builder
	for _, warning := range warnings {
		fmt.Fprintf(&b, "%s %s\n", style.Yellow("warning:"), style.Text(warning))
	}
	return style.wrap(b.String())
}
