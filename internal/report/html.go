package report

import (
	"bufio"
	_ "embed" // for the page and its stylesheet
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/report/nodemap"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyles string
)

// maxMaps bounds the page: each map names every node. Later workloads list
// their refusing nodes without drawing them.
const maxMaps = 8

// htmlPage is a plan or a status. It has no script, so that it opens under any policy.
type htmlPage struct {
	Title, Place, Summary, Tone string
	Styles                      template.CSS

	Verdicts  []htmlVerdict
	Workloads []result.WorkloadStatus
	Gates     []result.Gate
	Problems  []result.Problem
	Map       *nodemap.Map
	MapNote   string
	Findings  []manifest.Finding
	Notes     []string
	WaysOn    []string
	Changes   []result.Change

	// A project's page has a table, and a part for each release. A part's Anchor starts each of its ids.
	Overview *overview
	Parts    []*htmlPage
	Anchors  map[*result.TargetPlan]string
	Anchor   string
}

type htmlVerdict struct {
	result.Forecast
	Lead      string
	Sentences []sentence
	Map       *nodemap.Map
}

// PlanHTML writes a plan as one self-contained page.
func PlanHTML(w io.Writer, plan *result.Plan) error { return pageOf(plan).write(w) }

func pageOf(plan *result.Plan) *htmlPage {
	page := &htmlPage{
		Title: planTitle(plan), Place: strings.Trim(planPlace(plan), " ()"), Summary: planSummary(plan),
		MapNote:  "Old pods run now. New pods stand where one simulated run put them.",
		Findings: errorsFirst(plan.Findings), Notes: planNotes(plan), Changes: byDanger(plan.Changes),
	}
	if plan.Refused {
		page.Tone = string(result.Failed)
	}
	page.draw(plan.Snapshot, nodemap.Planned(plan), plan.Forecast, len(plan.Forecast))
	return page
}

// StatusHTML writes a status as one self-contained page. The cluster, which may
// be nil, gives the nodes, and stuck explains the workloads whose pods find none.
func StatusHTML(w io.Writer, status *result.Status, cluster *snapshot.Snapshot, stuck []result.Forecast) error {
	page := htmlPage{
		Title: "Release " + status.Release, Place: statusFacts(status), Tone: string(status.State),
		Summary:   strings.Join(append([]string{fmt.Sprintf("Revision %d is %s.", status.Revision, status.State)}, statusRemarks(status)...), " "),
		MapNote:   "New pods have their workload's newest template.",
		Workloads: status.Workloads, Gates: status.Gates, Problems: status.Problems, Notes: slices.Concat(rolloutNotes(status), status.Notes), WaysOn: status.WaysOn,
	}
	shorten := func(reason string) string { return fit(cleanLines(reason)[0], 60) }
	page.draw(cluster, nodemap.Running(status, shorten), stuck, len(status.Workloads))
	return page.write(w)
}

func rolloutNotes(status *result.Status) []string {
	var notes []string
	for _, workload := range status.Workloads {
		if rollout := workload.Rollout; rollout != nil {
			notes = append(notes, fmt.Sprintf("%s: %s. The steps are: %s.", workload.Object, rolloutPlace(rollout), strings.Join(rollout.Steps, ", ")))
			for _, note := range rollout.Notes {
				notes = append(notes, workload.Object+": "+note)
			}
		}
	}
	return notes
}

// draw gives each obstructed workload a map of its own, and adds one of all the
// workloads unless that would repeat it.
func (p *htmlPage) draw(cluster *snapshot.Snapshot, pods nodemap.Pods, verdicts []result.Forecast, workloads int) {
	drawn := 0
	for _, workload := range byVerdict(verdicts) {
		verdict := htmlVerdict{Forecast: workload}
		verdict.Lead, verdict.Sentences = explanation(workload)
		if workload.Obstacle != nil && len(workload.Obstacle.Refusals) > 0 && drawn < maxMaps {
			verdict.Map = nodemap.Draw(cluster, pods.Of(workload.Object), workload.Obstacle.Refusals)
			drawn++
		}
		p.Verdicts = append(p.Verdicts, verdict)
	}
	if drawn < workloads {
		p.Map = nodemap.Draw(cluster, pods, nil)
	}
}

func (p *htmlPage) write(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"text":    func(text string) string { return cleanText(text, "") },
		"count":   phrase.Count,
		"join":    strings.Join,
		"batch":   batchText,
		"remarks": changeRemarks,
		"spark":   sparkline,
		"samples": lastSamples,
		"target":  targetSummary,
		"rows":    diffRows,
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	p.Styles = template.CSS(pageStyles)
	buffered := bufio.NewWriter(w)
	if err := page.Execute(buffered, p); err != nil {
		return err
	}
	return buffered.Flush()
}
