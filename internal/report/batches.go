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

// podsListed is how many pods of one batch and revision get a row each. More
// than that share a row, unless they are not ready.
const podsListed = 10

// writeSimulatedSteps gives the counts of a plan that has no diff to show them in.
func writeSimulatedSteps(w io.Writer, style Style, plan *result.Plan) {
	if len(plan.Changes) > 0 {
		return
	}
	for _, workload := range plan.Forecast {
		if len(workload.Steps) == 0 {
			continue
		}
		fmt.Fprintf(w, "\nSteps of %s:\n", style.Bold(workload.Object))
		var rows [][]string
		for _, step := range workload.Steps {
			rows = append(rows, []string{clean(step.Step), strconv.Itoa(step.New), strconv.Itoa(step.Old)})
		}
		writeIndentedGrid(w, style, []string{"STEP", "NEW", "OLD"}, rows)
	}
}

func writeIndentedGrid(w io.Writer, style Style, header []string, rows [][]string) {
	for line := range strings.Lines(grid(style, header, rows)) {
		fmt.Fprint(w, "  ", line)
	}
}

// rollouts returns a section for each workload in a rollout, and one on how to go on.
func rollouts(style Style, status *result.Status) []string {
	var sections []string
	for _, workload := range status.Workloads {
		if workload.Rollout != nil {
			var section strings.Builder
			writeRollout(&section, style, workload)
			sections = append(sections, section.String())
		}
	}
	return append(sections, strings.Join(texts(status.WaysOn, clean), "\n"))
}

func rolloutPlace(r *result.RolloutStatus) string {
	place := fmt.Sprintf("step %d of %d", r.Step, len(r.Steps))
	switch {
	case r.Step == 0:
		return "not started"
	case r.Step > len(r.Steps):
		return "finished"
	case !r.WaitUntil.IsZero():
		return place + ", waiting until " + timestamp(r.WaitUntil)
	}
	return place
}

func writeRollout(w io.Writer, style Style, workload result.WorkloadStatus) {
	r := workload.Rollout
	fmt.Fprintf(w, "%s: %s %s\n", style.Bold(workload.Object), rolloutPlace(r), style.Dim("(rollout "+r.ID+")"))
	steps := make([]string, len(r.Steps))
	for i, step := range r.Steps {
		if steps[i] = style.Text(step); i+1 == r.Step {
			steps[i] = style.Cyan("[" + step + "]")
		}
	}
	fmt.Fprintf(w, "  Steps: %s\n", strings.Join(steps, ", "))
	for _, note := range r.Notes {
		fmt.Fprintf(w, "  %s\n", style.Yellow(note))
	}
	writeIndentedGrid(w, style, []string{"BATCH", "REVISION", "POD", "NODE", "READY"}, podRows(style, workload.Pods))
}

// podRows puts the new pods first, by batch.
func podRows(style Style, pods []result.PodStatus) [][]string {
	rank := func(p result.PodStatus) int {
		if !p.Updated {
			return 1 << 30
		}
		return cmp.Or(p.Batch, 1<<29)
	}
	byGroup := func(a, b result.PodStatus) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Revision, b.Revision)) }
	pods = slices.SortedFunc(slices.Values(pods), func(a, b result.PodStatus) int {
		return cmp.Or(byGroup(a, b), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	})
	var rows [][]string
	for len(pods) > 0 {
		size := slices.IndexFunc(pods, func(p result.PodStatus) bool { return byGroup(pods[0], p) != 0 })
		if size < 0 {
			size = len(pods)
		}
		rows, pods = append(rows, groupRows(style, pods[:size])...), pods[size:]
	}
	return rows
}

// groupRows describes the pods of one batch and revision.
func groupRows(style Style, pods []result.PodStatus) [][]string {
	batch, revision := cmp.Or(batchText(pods[0].Batch), "-"), style.Dim(pods[0].Revision+" (old)")
	if pods[0].Updated {
		revision = style.Green(pods[0].Revision + " (new)")
	}
	var rows [][]string
	shared, nodes := 0, map[string]bool{}
	for _, pod := range pods {
		switch {
		case !pod.Ready:
			rows = append(rows, []string{batch, revision, clean(pod.Name), clean(cmp.Or(pod.Node, "-")), style.Yellow("no: " + pod.Reason)})
		case len(pods) <= podsListed:
			rows = append(rows, []string{batch, revision, clean(pod.Name), clean(pod.Node), "yes"})
		default:
			shared, nodes[pod.Node] = shared+1, true
		}
	}
	if shared > 0 {
		rows = append(rows, []string{batch, revision, phrase.Count(shared, "pod"), phrase.Count(len(nodes), "node"), "yes"})
	}
	return rows
}
