package plan

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/gate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/readiness"
	"github.com/berth-k8s/berth/internal/release/plan/compare"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/rollout"
)

// Move is the plan for a workload that a plain apply would not do for.
type Move struct {
	*compare.ObjectPlan
	// Progress is nil for a workload that only leaves a rollout.
	Progress *record.Workload
	Stable   *manifest.Object
	Gates    []*gate.Gate
	// Promoted is set if the plan lets the workload past a pause, and ThroughPauses if past every one.
	Promoted, ThroughPauses bool
}

// batches is the part of a plan that moves workloads in batches, or takes them out of a rollout.
type batches struct {
	// next is the rollout that the plan starts or goes on with, if any.
	next  *record.Rollout
	moves map[manifest.ID]*Move
	// gates are all that the goal has, unless it goes back.
	gates []*gate.Gate
	// baseline is the stable revision that next needs made, if it adopts objects.
	baseline *record.Content
}

func (b batches) steps() map[manifest.ID]batch.Steps {
	steps := map[manifest.ID]batch.Steps{}
	for id, m := range b.moves {
		if m.Progress != nil {
			steps[id] = m.Progress.Steps
		}
	}
	return steps
}

// planBatches decides which workloads move in batches, and from which step. It
// returns the objects with the plans of those that move in place of their own.
func planBatches(ctx context.Context, g *Goal, objects compare.Set, removals []*Removal, wasReady bool, said *remarks) (compare.Set, batches, error) {
	refuseStranding(g, removals, said)
	next := &record.Rollout{Stable: stableNumber(g.Record, wasReady)}
	stable := sync.OnceValues(func() (*record.Content, error) { return loadStable(ctx, g, next.Stable) })
	refusals := &batchRefusals{goal: g, objects: objects, said: said, rollouts: map[string][]*manifest.Object{}}
	b := batches{moves: map[manifest.ID]*Move{}}
	if !g.Policy.Restores {
		// Check has reported those that are not valid.
		b.gates, _ = gate.Read(g.Manifests, g.Namespace)
	}
	var candidates []*Move
	for _, o := range objects.Where(func(o *compare.ObjectPlan) bool { return batch.Supports(o.ID.GroupKind()) }) {
		m := &Move{ObjectPlan: new(*o), Gates: gate.Of(b.gates, o.ID)}
		if candidates = append(candidates, m); g.Policy.Restores {
			continue
		}
		if err := m.takeSteps(g, stable, said); err != nil {
			return objects, batches{}, err
		}
		if err := refusals.check(ctx, m); err != nil {
			return objects, batches{}, err
		}
	}
	if g.Policy.Promotes {
		if err := promote(g, candidates, said); err != nil {
			return objects, batches{}, err
		}
	}
	for _, m := range candidates {
		if m.Progress != nil {
			b.next, next.Workloads = next, append(next.Workloads, m.Progress)
		}
		if m.replacesApply(g) {
			b.moves[m.ID] = m
		}
	}
	all := slices.Clone(objects.All)
	for i, o := range all {
		if m := b.moves[o.ID]; m != nil {
			all[i] = m.ObjectPlan
		}
	}
	objects = compare.NewSet(all)
	if b.next == nil {
		noteNoBatches(g, said)
		return objects, b, nil
	}
	next.Verified = verifies(g, next, said)
	content, err := stable()
	if b.baseline = baselineOf(g, content, objects); b.baseline != nil {
		next.Stable = g.Record.NextNumber()
		said.note("Revision %d records the adopted objects as they are now, for an abort to return to.", next.Stable)
	}
	if g.NoWait {
		said.note("Each batch is waited for, even with --no-wait.")
	}
	return objects, b, err
}

func noteNoBatches(g *Goal, said *remarks) {
	switch {
	case g.Record.Rollout != nil && !g.Policy.Restores && !g.Policy.Ends:
		said.note("This ends the rollout of revision %d: what is left of it is replaced without steps.", g.Record.Current().Number)
	case g.Batches.Verify != "":
		said.note("Nothing rolls out in batches, so the verify command does not run.")
	}
}

// verifies reports whether the rollout's batches need a verify command, and
// refuses a plan that would go on with them and has none.
func verifies(g *Goal, next *record.Rollout, said *remarks) bool {
	// A workload has an id once its rollout has begun.
	goesOn := slices.DeleteFunc(slices.Clone(next.Workloads), func(w *record.Workload) bool { return w.ID == "" })
	if g.Batches.Verify != "" || len(goesOn) == 0 || !g.Record.Rollout.Verified {
		return g.Batches.Verify != ""
	}
	advances := g.Promotion.All || slices.ContainsFunc(goesOn, func(w *record.Workload) bool {
		return w.OnItsWay() || w.Step != g.Record.Rollout.Workload(w.Object).Step
	})
	if advances && !g.Batches.SkipVerify && !g.Preview {
		said.report(manifest.Finding{
			Severity: manifest.Error, Rule: batch.Rule,
			Message: "this rollout began with --verify, and a command is never stored: pass --verify again, or --skip-verify to go on unverified",
		})
	}
	return true
}

// replacesApply takes the workload out of the plain apply if it must be, and reports whether it has.
func (m *Move) replacesApply(g *Goal) bool {
	held := rollout.Holds(m.Live)
	if m.Progress != nil && m.Progress.Finished() && !held {
		m.Progress = nil
	}
	leaving := held || g.Policy.Restores && (g.Record.Rollout.Workload(m.ID) != nil || !g.NoWait && wedged(m.ObjectPlan))
	if m.Progress == nil && (!leaving || m.Action != result.Update && (m.Action != result.Unchanged || !held)) {
		return false
	}
	m.Action, m.Write, m.Notes = result.Update, true, slices.Clone(m.Notes)
	// The overlay is neither drift nor news, and nor is what kubectl has done to it.
	if held {
		m.Notes = nil
		m.Drift = slices.DeleteFunc(slices.Clone(m.Drift), func(drift result.Drift) bool { return drift.Manager == "" })
	}
	if m.Progress == nil {
		m.Notes = append(m.Notes, "its rollout ends here, and every pod of another revision is replaced")
		if m.ID.GroupKind() == manifest.DaemonSet {
			m.Notes = append(m.Notes, budgetNote(g))
		}
		return true
	}
	if held && !m.Edited && !m.Progress.Drain && len(m.Drift) == 0 {
		m.Fields = nil
	}
	m.Notes = append(m.Notes, m.describe()...)
	return true
}

func budgetNote(g *Goal) string {
	if g.AllowDisruption {
		return fmt.Sprintf("if a disruption budget blocks that for %s, the controller takes over, and it ignores budgets", rollout.BudgetGrace)
	}
	return "broken pods go at once, and healthy ones as their disruption budget allows"
}

// takeSteps gives a move its progress if the workload is to go in batches.
func (m *Move) takeSteps(g *Goal, stable func() (*record.Content, error), said *remarks) error {
	// Check has reported steps that do not parse.
	steps, _ := batch.StepsOf(m.Manifest, g.Batches.Steps)
	earlier := g.Record.Rollout.Workload(m.ID)
	annotated := steps != nil
	if !annotated && len(m.Gates) > 0 {
		steps = batch.AtOnce()
	}
	if steps == nil && earlier == nil || m.Live == nil || m.Recreates() {
		return nil
	}
	content, err := stable()
	if err != nil {
		return err
	}
	if m.Stable = content.Find(m.ID); m.Stable == nil && joins(m.ObjectPlan) {
		m.Stable = asFound(m.ObjectPlan)
	}
	previous := g.Previous.Find(m.ID)
	// A plan that may not read the manifests can only go by the cluster.
	blind := g.Name == "" || g.Previous == nil && g.Record.Current() != nil
	switch underWay := earlier != nil && !rollout.AbortedByHand(m.Live); {
	case underWay && previous != nil && sameTemplate(previous, m.Manifest):
		sameSteps := previous.Annotation(manifest.StepsAnnotation) == m.Manifest.Annotation(manifest.StepsAnnotation)
		m.carryOn(earlier, steps, sameSteps && g.Batches.Steps == "")
	case underWay && blind && !changesTemplate(m.ObjectPlan):
		m.carryOn(earlier, steps, !annotated)
	case steps == nil, !changesTemplate(m.ObjectPlan) && !rollout.Holds(m.Live):
	case m.Stable != nil && sameTemplate(m.Stable, m.Manifest):
	case m.Stable == nil && !blind:
		said.report(m.Manifest.Warnf(batch.Rule, batch.StepsPath(),
			"the steps do not run, and every pod is replaced: the stable revision does not have this workload, so an abort would have nowhere to go"))
	default:
		m.Progress = &record.Workload{Object: m.ID, Progress: batch.Progress{Steps: steps, Drain: earlier != nil && rollout.Holds(m.Live)}}
	}
	return nil
}

// carryOn keeps the place of a workload whose pod template is already rolling
// out. Steps that came from a flag stay until other steps are given.
func (m *Move) carryOn(earlier *record.Workload, steps batch.Steps, keepSteps bool) {
	if !keepSteps && steps == nil {
		return
	}
	m.Progress = new(*earlier)
	if !keepSteps {
		m.Progress.Restep(steps, replicasOf(m.ObjectPlan))
	}
}

// wedged reports whether a StatefulSet may be waiting for a broken pod, which
// its controller would go on doing whatever template it were given.
func wedged(o *compare.ObjectPlan) bool {
	return o.ID.GroupKind() == manifest.StatefulSet && o.Live != nil && batch.Unfit(o.Manifest) == "" &&
		changesTemplate(o) && !readiness.Of(o.Live).Ready
}

func changesTemplate(o *compare.ObjectPlan) bool {
	return slices.ContainsFunc(o.Fields, func(f result.Field) bool { return strings.HasPrefix(f.Path, "spec.template") })
}

// replicasOf returns the workload's size once its manifest is applied.
func replicasOf(o *compare.ObjectPlan) int {
	for _, f := range o.Fields {
		if after, ok := f.After.(int64); ok && f.Path == "spec.replicas" && (o.Edited || !rollout.Holds(o.Live)) {
			return int(after)
		}
	}
	return readiness.CountsOf(o.Live).Wanted
}

// sameTemplate reports whether two manifests make the same pods.
func sameTemplate(a, b *manifest.Object) bool {
	template := func(o *manifest.Object) any { return manifest.PathOf("spec", "template").In(o.Object) }
	return reflect.DeepEqual(template(a), template(b)) || reflect.DeepEqual(template(check.Default(a)), template(check.Default(b)))
}
