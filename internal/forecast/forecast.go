package forecast

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/forecast/maker"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// maxRemedied bounds how many stuck workloads are searched for remedies, since
// each candidate is a simulation of the whole change.
const maxRemedied = 8

// forecaster holds the question that is being answered.
type forecaster struct {
	ctx     context.Context
	snap    *snapshot.Snapshot
	change  Change
	options Options
	// present words the answer for what is stuck now, not for a change.
	present bool
	// withheld holds the objects that were taken out of the change, as too late for the workload in question.
	withheld []*manifest.Object

	// base is the change as it stands, and trial how that went.
	base  *scenario
	trial *trial
	// otherwise is the trial with each guess taken the other way, or nil if there is none.
	otherwise *trial
	// tried holds the trials of fixes that several workloads may share.
	tried map[string]*trial
	// searched is the work spent on trials of fixes.
	searched int
	// stuck holds the workloads that wedge without the change, once that is known.
	stuck map[string]result.Forecast
}

// Run forecasts a change. The same input always gives the same answer.
func Run(ctx context.Context, snap *snapshot.Snapshot, change Change, options Options) (Result, error) {
	return (&forecaster{ctx: ctx, snap: snap, change: change, options: options}).run()
}

// play runs the trials of the change, or says why there can be none.
func (f *forecaster) play() (unknown string, err error) {
	if f.base, err = newScenario(f.ctx, f.snap, f.change, result.Fix{}, false); err != nil {
		return "", err
	}
	if reason := blindness(f.snap); reason != "" {
		return reason, nil
	}
	f.tried = map[string]*trial{}
	if f.trial, err = runTrial(f.ctx, f.base, nil); errors.Is(err, simulate.ErrRestless) {
		return err.Error(), nil
	} else if err != nil {
		return "", err
	}
	return "", f.tryOtherwise()
}

func (f *forecaster) run() (Result, error) {
	if reason, err := f.play(); err != nil {
		return Result{}, err
	} else if reason != "" {
		return f.allUnknown(reason), nil
	}

	all := Result{Workloads: []result.Forecast{}, Notes: f.base.notes}
	remedied := 0
	for _, s := range f.base.subjects {
		if s.silent || !s.changed && (s.index < 0 || f.trial.tallies[s.index].idle) {
			continue
		}
		met, s, err := f.asMetBy(s)
		if err != nil {
			return Result{}, err
		}
		w := met.judge(s)
		if (w.Verdict == result.Wedges || w.Verdict == result.MayWedge) && !f.options.VerdictsOnly {
			remedied++
			if err := met.cure(s, &w, remedied <= maxRemedied); err != nil {
				return Result{}, err
			}
			f.searched = met.searched
		}
		if err := f.excuse(s, &w); err != nil {
			return Result{}, err
		}
		all.Workloads = append(all.Workloads, finished(w))
	}
	if remedied > maxRemedied || f.searched >= searchBudget {
		all.Notes = append(all.Notes, "The search for remedies was cut short, so there may be others.")
	}
	if len(all.Workloads) > 0 {
		all.Notes = append(all.Notes, gapNotes(f.snap)...)
		all.Notes = append(all.Notes, f.admissionGaps(all.Wedges())...)
	}
	return all, nil
}

// applied returns the objects of the change, and of those before it.
func (f *forecaster) applied() []*manifest.Object {
	objects := slices.Clip(f.change.Apply)
	for _, earlier := range f.change.Earlier {
		objects = append(objects, earlier.Apply...)
	}
	return objects
}

func (f *forecaster) maker(s *subject, missing manifest.ID) string {
	return maker.Among(f.applied(), s.id, missing)
}

// blindness says why the snapshot supports no forecast at all, or returns "".
func blindness(snap *snapshot.Snapshot) string {
	for _, kind := range []snapshot.Kind{snapshot.Node, snapshot.Pod} {
		if gap, ok := snap.Gaps[kind]; ok && gap.Reason != snapshot.NotInDump {
			return fmt.Sprintf("no right to list %ss across the cluster", strings.ToLower(string(kind)))
		}
	}
	if len(snap.Nodes) == 0 {
		return "the cluster has no nodes to go by"
	}
	return ""
}

func (f *forecaster) allUnknown(reason string) Result {
	all := Result{Workloads: []result.Forecast{}}
	for _, s := range f.base.subjects {
		if s.changed && !s.silent {
			all.Workloads = append(all.Workloads, UnknownWorkload(s.id.String(), reason))
		}
	}
	return all
}

// UnknownWorkload returns the forecast for a workload that cannot be simulated.
func UnknownWorkload(object, reason string) result.Forecast {
	w := result.Forecast{Object: object}
	giveUp(&w, reason)
	return finished(w)
}

func giveUp(w *result.Forecast, reason string) {
	w.Verdict, w.Headline = result.Unknown, "cannot be forecast: "+reason+"."
}

// finished fills in the fields that follow from the others.
func finished(w result.Forecast) result.Forecast {
	lines := []string{w.Object + " " + w.Headline}
	for _, detail := range w.Details {
		lines = append(lines, strings.TrimSpace(detail))
	}
	if w.Obstacle != nil && len(w.Obstacle.Refusals) > 0 {
		lines = append(lines, "In the scheduler's words: "+w.Obstacle.Message)
	}
	w.Reason = strings.Join(lines, " ")
	w.Remedies = []string{}
	for _, fix := range w.Fixes {
		w.Remedies = append(w.Remedies, fix.Text)
	}
	return w
}

// gapNotes says what a dump may have left out that could stop a pod.
func gapNotes(snap *snapshot.Snapshot) []string {
	kinds := slices.DeleteFunc([]snapshot.Kind{snapshot.Pod, snapshot.ResourceQuota, snapshot.LimitRange},
		func(kind snapshot.Kind) bool { return snap.Gaps[kind].Reason != snapshot.NotInDump })
	if len(kinds) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The dump holds no %s, so the forecast takes the cluster to have none.", phrase.Join(kinds, "or"))}
}

// admissionGaps says what the snapshot lacks, where there is no dry run to make up for it.
// Few dumps hold these kinds, so beside a refusal that goes unsaid.
func (f *forecaster) admissionGaps(refused bool) []string {
	if !slices.ContainsFunc(f.base.subjects, func(s *subject) bool {
		return s.index >= 0 && s.changed && s.object != nil && !s.silent && !f.trial.tallies[s.index].doubts.DryRun
	}) {
		return nil
	}
	var notes []string
	for _, gap := range []struct {
		reason snapshot.GapReason
		format string
	}{
		{snapshot.NotRead, "The snapshot is from an older berth and holds no %s, so the forecast takes the cluster to have none. Take it again."},
		{snapshot.Forbidden, "There was no right to list any %s, so the forecast takes the cluster to have none."},
		{snapshot.NotInDump, "The dump holds no %s, so what those would do to a pod is not counted."},
	} {
		kinds := slices.DeleteFunc([]snapshot.Kind{
			snapshot.ValidatingAdmissionPolicy, snapshot.MutatingAdmissionPolicy, snapshot.MutatingWebhookConfiguration,
			snapshot.ValidatingWebhookConfiguration, snapshot.VerticalPodAutoscaler,
		}, func(kind snapshot.Kind) bool { return f.snap.Gaps[kind].Reason != gap.reason })
		if len(kinds) > 0 && (!refused || gap.reason != snapshot.NotInDump) {
			notes = append(notes, fmt.Sprintf(gap.format, phrase.Join(kinds, "or")))
		}
	}
	return notes
}
