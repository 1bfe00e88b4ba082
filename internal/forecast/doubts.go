package forecast

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/forecast/unseen"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// guess returns one of the guesses that a trial rests on, or "".
func (t *trial) guess() string {
	guess := t.scenario.guess
	for _, each := range t.tallies {
		guess = cmp.Or(guess, each.doubts.Guess)
	}
	return guess
}

// tryOtherwise plays the change again with each guess taken the other way, if there is any.
func (f *forecaster) tryOtherwise() error {
	if f.trial.guess() == "" {
		return nil
	}
	sc, err := newScenario(f.ctx, f.snap, f.change, result.Fix{}, true)
	if err != nil {
		return err
	}
	if f.otherwise, err = runTrial(f.ctx, sc, nil); errors.Is(err, simulate.ErrRestless) {
		return nil
	}
	return err
}

// hangsOnGuess returns the guess, if the workload fares differently the other way.
func (f *forecaster) hangsOnGuess(s *subject) string {
	if f.otherwise == nil {
		return ""
	}
	this, other := &f.trial.tallies[s.index], &f.otherwise.tallies[s.index]
	if this.failures == 0 && other.failures > 0 || this.failures == f.trial.runs && other.failures < f.otherwise.runs {
		return cmp.Or(this.doubts.Guess, f.trial.guess())
	}
	return ""
}

// completionDoubt says why a workload that finished in every run may not, or returns "".
func (f *forecaster) completionDoubt(s *subject, outcome *simulate.Outcome) string {
	doubts, w := f.trial.tallies[s.index].doubts, f.base.workloads[s.index]
	switch doubt := cmp.Or(f.hangsOnGuess(s), doubts.Alters); {
	case doubt != "":
		return doubt
	case doubts.Refuses != "":
		return "its pods would find nodes, but " + doubts.Refuses
	case f.trial.moreRivals && f.trial.slack < severalNodes:
		return "room is short, and more kinds of pending pods compete for it than berth simulates"
	case s.object == nil:
		return ""
	case outcome.Created:
		if doubt := unseen.FailingProvisioner(f.base.snap, w); doubt != "" {
			return doubt
		}
	}
	return unseen.OtherScheduling(f.ctx, f.snap, s.id)
}

// doubt says why a stall may not be real, or returns "".
func (f *forecaster) doubt(s *subject, stall *simulate.Stall) string {
	if stall.Awaited != nil {
		other := f.base.find(*stall.Awaited)
		if other.silent {
			return "it waits for " + other.id.String() + ", of an earlier release, which may not finish"
		}
		if awaited := f.trial.tallies[other.index].stall; awaited != nil && f.doubt(other, awaited) != "" {
			return "it waits for " + other.id.String() + ", which cannot be forecast"
		}
		return ""
	}
	doubts := f.trial.tallies[s.index].doubts
	switch denial := stall.Denial; {
	case stall.Misfit == nil && denial == nil && stall.Wait == nil:
		return "its controller is told to make no progress"
	case stall.Wait != nil:
		return f.hangsOnGuess(s)
	case denial == nil:
		return cmp.Or(f.misfitDoubt(s, stall), f.hangsOnGuess(s), doubts.Alters)
	case denial.Policy && strings.Contains(f.change.Refused[s.id].Message, denial.Message):
		// The server has said the same.
		return ""
	case denial.Unsure:
		return denial.Doubt
	case denial.ServiceAccount != "":
		if maker := f.maker(s, idOf(serviceAccountKind, s.id.Namespace, denial.ServiceAccount)); maker != "" {
			return fmt.Sprintf("ServiceAccount %s does not exist, though %s may create it", denial.ServiceAccount, maker)
		}
		return ""
	case countsObjects(denial):
		return cmp.Or(f.stillRolling(s.id.Namespace), f.hangsOnGuess(s))
	}
	return cmp.Or(f.hangsOnGuess(s), doubts.Alters)
}

// countsObjects reports whether a quota refuses a pod whatever a webhook makes of it.
func countsObjects(denial *admission.Denial) bool {
	return denial.Quota != nil && len(denial.Quota.Spec.Scopes) == 0 && denial.Quota.Spec.ScopeSelector == nil &&
		(strings.Contains(denial.Message, "limited: pods=") || strings.Contains(denial.Message, "limited: count/"))
}

func (f *forecaster) misfitDoubt(s *subject, stall *simulate.Stall) string {
	var storage, rolling string
	if stall.Misfit.Has(names.VolumeBinding, names.VolumeZone, names.VolumeRestrictions, names.NodeVolumeLimits) {
		storage = f.storageDoubt(s, stall)
	}
	if stall.Misfit.Has(names.InterPodAffinity) && !f.snap.Known(snapshot.Namespace) && seeksByNamespaceLabel(stall.Pod) {
		return "its pod affinity goes by namespaces' labels, and the cluster's namespaces could not be read"
	}
	if stall.Misfit.Has(names.NodeResourcesFit) {
		rolling = f.stillRolling("")
	}
	var elsewhere string
	if s.id.GroupKind() != manifest.DaemonSet && !f.trial.tallies[s.index].doubts.DryRun {
		elsewhere = unseen.OwnNodes(f.snap, s.id)
	}
	return cmp.Or(simulate.Schedulable(&stall.Pod.Spec), storage, elsewhere, unseen.NodeFeatures(f.base.snap, f.applied(), stall), rolling)
}

// stillRolling names a rollout, in one namespace or any, that may free room and was not simulated.
func (f *forecaster) stillRolling(namespace string) string {
	i := slices.IndexFunc(f.trial.stillRolling, func(id manifest.ID) bool { return namespace == "" || id.Namespace == namespace })
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("%s is rolling out and may free room, and is more than berth simulates beside a change", f.trial.stillRolling[i])
}

// unexplainedRefusal returns the message of a dry run's refusal that the simulation does not account for.
func (f *forecaster) unexplainedRefusal(s *subject) (message string, passing bool) {
	refusal, refused := f.change.Refused[s.id]
	if !refused || f.change.Denied[s.id] != "" {
		return f.change.Denied[s.id], false
	}
	// If the same pod meets such a refusal here, the runs have shown what the change does about it.
	answer := injection.New(f.snap).Workload(f.ctx, s.id, nil, nil, false).Admit(f.ctx, injection.Request{Cluster: f.snap, Pod: refusal.Pod.DeepCopy(), Whole: true})
	if answer.Denial == nil {
		answer.Denial = admission.NewLedger(f.snap).Charge(answer.Pod)
	}
	if answer.Denial != nil && answer.Denial.Policy == refusal.Policy {
		return "", false
	}
	// With the webhooks in sight, what they add to a pod's share of a quota has been weighed.
	return refusal.Message, refusal.Passing && f.snap.Known(snapshot.MutatingWebhookConfiguration)
}
