package forecast

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/berth-k8s/berth/internal/forecast/newnode"
	"github.com/berth-k8s/berth/internal/forecast/overlay"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

// searchBudget bounds the work of looking for remedies, as workBudget does a trial's.
const searchBudget = 20 * workBudget

// series is one kind of remedy in growing amounts, from 1 to most. The least
// amount that works is offered.
type series struct {
	most int
	fix  func(amount int) result.Fix
}

func single(fix result.Fix) series { return series{most: 1, fix: func(int) result.Fix { return fix }} }

// cure revises a stuck workload's verdict by what an autoscaler would do, and
// then, if asked to, finds its remedies.
func (f *forecaster) cure(s *subject, w *result.Forecast, remedies bool) error {
	stall := f.trial.tallies[s.index].stall
	if stall == nil || s.incurable {
		return nil
	}
	if stall.Awaited != nil {
		return f.followAwaited(w, f.base.find(*stall.Awaited))
	}
	if w.Verdict == result.Wedges {
		if err := f.autoscale(s, stall, w); err != nil {
			return err
		}
	}
	if !remedies || w.Verdict == result.Unknown {
		return nil
	}
	// Of each group, only the first series that works is offered.
	for _, group := range slices.Concat(f.edits(s, stall), f.quotaRemedies(s, stall), f.clusterRemedies(s, stall)) {
		fix, _, err := f.firstCure(s, group)
		if err != nil {
			return err
		}
		if fix != nil {
			w.Fixes = append(w.Fixes, *fix)
		}
	}
	if len(w.Fixes) > 0 {
		return nil
	}
	// Asking for less alters how the program runs, so it is the last resort.
	fix, _, err := f.firstCure(s, f.smallerRequests(s, stall))
	if fix != nil {
		w.Fixes = append(w.Fixes, *fix)
	}
	return err
}

// followAwaited spares a workload a refusal if the one it waits for is spared.
func (f *forecaster) followAwaited(w *result.Forecast, awaited *subject) error {
	met, awaited, err := f.asMetBy(awaited)
	if err != nil {
		return err
	}
	other := met.judge(awaited)
	if err := met.cure(awaited, &other, false); err != nil {
		return err
	}
	if w.Verdict == result.Wedges && other.Verdict != result.Wedges {
		w.Details = nil
		giveUp(w, fmt.Sprintf("it waits for %s, whose verdict is %s", other.Object, other.Verdict))
	}
	return nil
}

// firstCure returns the least fix of the first series that works, and that
// series' index. It returns nil if none does.
func (f *forecaster) firstCure(s *subject, group []series) (*result.Fix, int, error) {
	for i, candidate := range group {
		if fix, err := f.least(s, candidate); fix != nil || err != nil {
			return fix, i, err
		}
	}
	return nil, 0, nil
}

// least tries 1, then the most, and then halves the gap between them.
func (f *forecaster) least(s *subject, candidate series) (*result.Fix, error) {
	var best *result.Fix
	fails, works := 0, candidate.most+1
	for amount := 1; works-fails > 1 && f.searched < searchBudget; {
		fix := candidate.fix(amount)
		cured, err := f.cures(s, fix)
		if err != nil {
			return nil, err
		}
		if cured {
			best, works = &fix, amount
		} else {
			fails = amount
		}
		if amount = (fails + works) / 2; best == nil {
			amount = candidate.most
		}
	}
	return best, nil
}

// cures reports whether, with the fix, the workload finishes in every run and
// no other fares worse than it did.
func (f *forecaster) cures(s *subject, fix result.Fix) (bool, error) {
	must := f.trial.rivals()
	if !slices.Contains(must, s) {
		must = []*subject{s}
	}
	for _, other := range f.base.subjects {
		if other.index >= 0 && !other.silent && f.trial.tallies[other.index].failures == 0 {
			must = append(must, other)
		}
	}
	sc, err := newScenario(f.ctx, f.snap, f.change, fix, false)
	if err != nil {
		return false, err
	}
	indexes := map[manifest.ID]int{}
	for _, other := range sc.subjects {
		indexes[other.id] = other.index
	}
	spoilt := func(t *trial) bool {
		return slices.ContainsFunc(must, func(other *subject) bool {
			i, simulated := indexes[other.id]
			return simulated && t.tallies[i].failures > 0
		})
	}
	// A whole trial of a fix to the cluster answers for every workload.
	key := keyOf(fix)
	if t := f.tried[key]; t != nil && fix.Object == nil {
		return !spoilt(t), nil
	}
	t, err := runTrial(f.ctx, sc, spoilt)
	switch {
	case errors.Is(err, simulate.ErrTooLong):
		f.searched = searchBudget
		return false, nil
	case errors.Is(err, simulate.ErrRestless):
		return false, nil
	case err != nil:
		return false, err
	}
	f.searched += t.work + len(sc.snap.Pods)
	if !spoilt(t) {
		f.tried[key] = t
	}
	return !spoilt(t), nil
}

// keyOf tells fixes to the cluster apart. The text does not: nodes made to measure
// for different pods go by the same name.
func keyOf(fix result.Fix) string {
	key := fmt.Sprint(fix.Text, fix.Uncordon)
	if len(fix.Nodes) > 0 {
		key += fix.Nodes[0].String()
	}
	return key
}

// clusterRemedies are those that leave the workload's manifest alone.
func (f *forecaster) clusterRemedies(s *subject, stall *simulate.Stall) [][]series {
	var groups [][]series
	if stall.IsOld && s.id.GroupKind() == manifest.StatefulSet {
		text := "delete pod " + stall.Pod.Name
		if !f.present {
			text = "apply with --ignore-forecast, and meanwhile " + text
		}
		groups = append(groups, []series{single(result.Fix{
			Text:        text,
			DeleteFirst: []manifest.ID{idOf(manifest.Pod, s.id.Namespace, stall.Pod.Name)},
		})})
	}
	if fix, ok := f.pruneFirst(); ok {
		groups = append(groups, []series{single(fix)})
	}
	if fix, ok := f.applyFirst(s, stall); ok {
		groups = append(groups, []series{single(fix)})
	}
	if stall.Misfit == nil {
		return groups
	}
	for _, rejection := range stall.Misfit.Rejections {
		if rejection.Plugin == names.NodeUnschedulable {
			groups = append(groups, []series{{most: len(rejection.Nodes), fix: func(n int) result.Fix {
				return result.Fix{Text: "uncordon " + phrase.Few(rejection.Nodes[:n]), Uncordon: rejection.Nodes[:n]}
			}}})
		}
	}
	var nodes []series
	for _, models := range f.nodeModels(s, stall, f.base.snap.Nodes) {
		nodes = append(nodes, f.moreNodes(models, newnode.Most))
	}
	return append(groups, nodes)
}

// pruneFirst is for a change that needs the room of what it deletes, since
// deletions wait until everything else is ready.
func (f *forecaster) pruneFirst() (result.Fix, bool) {
	var fix result.Fix
	var objects []string
	for _, id := range f.change.Delete {
		if kind := id.GroupKind(); manifest.PodSpecPath(kind) != nil || overlay.Restricts(kind) {
			fix.DeleteFirst, objects = append(fix.DeleteFirst, id), append(objects, id.String())
		}
	}
	fix.Text = "remove " + phrase.Few(objects) + " in an earlier apply: pruning waits until everything new is ready"
	return fix, len(objects) > 0
}

// applyFirst is for a workload that is refused until a stage that waits for it has been applied.
func (f *forecaster) applyFirst(s *subject, stall *simulate.Stall) (result.Fix, bool) {
	fix := result.Fix{ApplyFirst: slices.Clone(f.withheld)}
	for _, stage := range s.awaiting {
		for _, o := range stage.Objects {
			if stall.Denial != nil && overlay.Admits(o.GroupKind()) && (stall.Denial.Quota == nil || o.GroupKind() == quotaKind) {
				fix.ApplyFirst = append(fix.ApplyFirst, o)
			}
		}
	}
	var objects []string
	for _, o := range fix.ApplyFirst {
		objects = append(objects, o.String())
	}
	fix.Text = "change " + phrase.Few(objects) + " in an earlier apply: this one gets there only once " + s.id.String() + " has finished"
	return fix, len(objects) > 0
}

// podsAtStake is the most pods that could take new room: the stuck workloads',
// and those that are already waiting for some.
func (f *forecaster) podsAtStake() int {
	pods := 1
	for _, p := range f.base.snap.Pods {
		if p.Spec.NodeName == "" {
			pods++
		}
	}
	for _, t := range f.trial.tallies {
		if t.stuck != nil {
			pods += t.stuck.Replicas
		}
	}
	return pods
}
