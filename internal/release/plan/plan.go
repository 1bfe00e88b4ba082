// Package plan decides all that a command will do to a release. A Change and the
// record give a Goal; the goal and the live cluster give a Plan, which is a
// value. It sends only reads and dry runs, and never takes the lock.
package plan

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/plan/compare"
	"github.com/berth-k8s/berth/internal/release/plan/labelplan"
	"github.com/berth-k8s/berth/internal/release/plan/placement"
	"github.com/berth-k8s/berth/internal/release/plan/repair"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/removal"
	"github.com/berth-k8s/berth/internal/result"
)

// Plan is all that a command will do. Nothing changes it once Make has returned it.
type Plan struct {
	*Goal
	// Summary is what the user is shown. A value that a template copied from a Secret is masked only as it is printed.
	Summary *result.Plan
	// Idle is set if the release is already as the plan would leave it.
	Idle bool

	Objects  compare.Set
	Removals []*Removal
	// Moves take the place of a plain apply, for workloads that enter or leave a rollout.
	Moves  map[manifest.ID]*Move
	Labels *labelplan.Plan
	// Repairs are made before the lock is taken, and so is the release's namespace if it is new.
	Repairs      []repair.Repair
	NewNamespace bool
	// Next is the record as the work begins, but for the inventory. Unstored has
	// the manifests of the revisions that are new in it.
	Next     *record.Record
	Unstored map[int]*record.Content

	readings map[manifest.ID]owner.Reading
}

// Make plans a change to a release, whose record is rec. A plan that is refused is no error.
func Make(ctx context.Context, t record.Target, change Change, rec *record.Record) (*Plan, error) {
	if t.Name != "" && !rec.Exists() {
		return makeFromRemains(cluster.ReadOnly(ctx), t, change)
	}
	g, err := goalOf(cluster.ReadOnly(ctx), t, change, rec)
	if err != nil {
		return nil, err
	}
	return For(ctx, g)
}

// For plans the way to a goal from the cluster as it is now.
func For(ctx context.Context, g *Goal) (*Plan, error) {
	said := &remarks{findings: slices.Clone(g.findings), notes: slices.Clone(g.notes)}
	p := &Plan{Goal: g, Labels: &labelplan.Plan{}, Next: g.Record, Idle: g.Moot != ""}
	if g.unfit || p.Idle {
		said.report(g.offline...)
		p.Summary = summarise(p, verdict{}, said)
		if g.unfit && g.Name != "" && makesRevision(g, false, false) {
			p.Summary.Revision = g.Record.NextNumber()
		}
		return p, nil
	}
	return decide(cluster.ReadOnly(ctx), g, said)
}

// decide is the planner's flow. Each step is given what it reads, and returns what it decides.
func decide(ctx context.Context, g *Goal, said *remarks) (*Plan, error) {
	g.Phase("comparing with the cluster")
	readings, err := owner.Read(ctx, g.Target, g.items())
	if err != nil {
		return nil, err
	}
	g.learn(readings)
	newNamespaces, err := findNewNamespaces(ctx, g, readings, said)
	if err != nil {
		return nil, err
	}
	leavers := leaversOf(g, readings)
	objects, err := compareObjects(ctx, g, readings, leavers, newNamespaces, said)
	if err != nil {
		return nil, err
	}
	wasReady := currentIsReady(ctx, g, readings)
	objects, removals, err := planRemovals(ctx, g, leavers, objects, wasReady, said)
	if err != nil {
		return nil, err
	}
	objects, moving, err := planBatches(ctx, g, objects, removals, wasReady, said)
	if err != nil {
		return nil, err
	}
	if err := tryGates(ctx, g, objects, moving, said); err != nil {
		return nil, err
	}
	gates := gateChanges(g, said)
	labels, err := planLabels(ctx, g, removals, said)
	if err != nil {
		return nil, err
	}
	differs := g.Imports || g.Policy.Ends || changesObjects(objects, removals) || changesLabels(labels) || len(gates) > 0
	revises := makesRevision(g, differs, moving.baseline != nil || slices.ContainsFunc(objects.All, g.adopts))
	hooks, err := planHooks(ctx, g, revises, objects, newNamespaces, said)
	if err != nil {
		return nil, err
	}
	repairs, err := planRepairs(ctx, g, objects, removals, said)
	if err != nil {
		return nil, err
	}
	var verdicts placement.Result
	if !g.Policy.Ends && !manifest.HasErrors(said.findings) {
		request := placement.Request{
			Target: g.Target, Options: g.Forecast, Objects: objects, Hooks: hooks.toRun, Deleted: deletedIDs(removals),
			Batched: moving.steps(), Attempt: attempt(g, revises), Excused: slices.Sorted(maps.Keys(g.Record.Stuck)),
			Claims: labels.Claims, NewNamespaces: newNamespaces, NoWait: g.NoWait, Progress: g.Progress,
		}
		if verdicts, err = g.place(ctx, &request); err != nil {
			return nil, err
		}
	}

	tests := testsDue(g, said)
	next, unstored := nextRecord(g, beginning{
		revises: revises, objects: len(objects.All), wasReady: wasReady,
		rollout: moving.next, baseline: moving.baseline, hooks: hooks.at, labels: labels, gates: gateStates(g, moving, revises),
		stuck: alreadyStuck(g.Record, g.RollbackTo, verdicts.Workloads), testsDue: len(tests) > 0,
	})
	hasChanges := differs || changesChartInput(g) || len(hooks.toRun) > 0
	p := &Plan{
		Goal: g, Objects: objects, Removals: removals, Moves: moving.moves, Labels: labels, Repairs: repairs,
		NewNamespace: newNamespaces[g.Namespace], Next: next, Unstored: unstored, readings: readings,
		Idle: !revises && !hasChanges && len(tests) == 0 && g.Record.Current().State == result.Ready &&
			!slices.ContainsFunc(removals, func(r *Removal) bool { return r.Action == "" }),
	}
	judged, err := runPreflight(ctx, p, verdict{hasChanges: hasChanges, hooks: append(hooks.listed, tests...), gates: gates, placement: verdicts}, said)
	if err != nil {
		return nil, err
	}
	p.Summary = summarise(p, judged, said)
	return p, nil
}

// items names every object of the goal and of the inventory.
func (g *Goal) items() []record.Item {
	recorded := g.Record.Items()
	var items []record.Item
	for _, m := range g.ordinary() {
		items = append(items, record.ItemOf(&m.Unstructured))
		delete(recorded, m.ID())
	}
	return slices.AppendSeq(items, maps.Values(recorded))
}

func compareObjects(ctx context.Context, g *Goal, readings map[manifest.ID]owner.Reading, leavers []Removal, newNamespaces map[string]bool, said *remarks) (compare.Set, error) {
	request := compare.Request{
		Target: g.Target, Options: g.Options.Options, Check: g.Check, UpgradeCRDs: g.Charts.UpgradeCRDs, Restores: g.Policy.Restores, Preview: g.Preview,
		Manifests: g.ordinary(), Hooks: g.hooks(), Content: g.Content, Previous: g.Previous, Inventory: g.Record.Items(), Readings: readings,
		NewNamespaces: newNamespaces, Provided: g.Provided, Offline: g.offline,
	}
	for _, r := range leavers {
		if r.Live != nil && owner.Disowned(g.Target, r.Item, r.Live) == "" && removal.KeepPolicy(r.Live) == "" {
			request.Leaving = append(request.Leaving, r.Live)
		}
	}
	compared, err := request.Run(ctx)
	said.add(compared.Findings, compared.Notes)
	return compared.Objects, err
}

func planLabels(ctx context.Context, g *Goal, removals []*Removal, said *remarks) (*labelplan.Plan, error) {
	labels, err := labelplan.Make(ctx, g.Client, labelplan.Request{
		Namespace: g.Namespace, Name: g.Name, Change: forecast.Change{Apply: g.Manifests, Delete: deletedIDs(removals)},
		Previous: g.Previous.Manifests(), Recorded: g.Record.NodeLabels, Restored: g.Record.RestoredLabels,
		Restoring: g.Policy.Restores, Deleting: g.Policy.Ends && !g.Policy.KeepsObjects, Forgetting: g.Policy.KeepsObjects,
		AllowDisruption: g.AllowDisruption, Preview: g.Preview, Progress: g.Progress,
	})
	if err != nil {
		return nil, err
	}
	said.add(labels.Findings, labels.Notes)
	return labels, nil
}

func planRepairs(ctx context.Context, g *Goal, objects compare.Set, removals []*Removal, said *remarks) ([]repair.Repair, error) {
	// An ending meets a dead webhook when it comes to it, and needs no right to try the bookkeeping first.
	if g.Policy.Ends {
		return nil, nil
	}
	var doomed []*unstructured.Unstructured
	for _, r := range DoomedWebhooks(removals) {
		doomed = append(doomed, r.Live)
	}
	found, err := repair.Plan(ctx, g.Target, objects, doomed, g.FailOpen)
	said.add(found.Findings, found.Notes)
	return found.Repairs, err
}

func changesObjects(objects compare.Set, removals []*Removal) bool {
	return slices.ContainsFunc(objects.All, func(o *compare.ObjectPlan) bool { return o.Action != result.Unchanged && o.Action != result.Keep }) ||
		slices.ContainsFunc(removals, (*Removal).isNews)
}

func changesLabels(labels *labelplan.Plan) bool {
	return len(labels.Claims)+len(labels.Withdrawals) > 0 ||
		slices.ContainsFunc(labels.Changes, func(c result.Change) bool { return c.Action != result.Unchanged })
}

// attempt says whether the plan resumes an unfinished revision.
func attempt(g *Goal, revises bool) forecast.Attempt {
	switch {
	case g.Name == "":
		return forecast.Unrecorded
	case revises || g.Record.Current().State == result.Ready:
		return forecast.Fresh
	}
	return forecast.Resumed
}
