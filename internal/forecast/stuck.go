package forecast

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/result"
)

// excuse makes a warning of a wedge that the change does not cause, so that one
// stuck workload does not block every other deploy of its release.
func (f *forecaster) excuse(s *subject, w *result.Forecast) error {
	if w.Verdict != result.Wedges || !s.leftAlone() || !f.isFresh() && !slices.Contains(f.change.Excused, w.Object) {
		return nil
	}
	if f.stuck == nil {
		if err := f.findStuck(); err != nil {
			return err
		}
	}
	if before, stuck := f.stuck[w.Object]; stuck && w.Updated >= before.Updated {
		w.Verdict, w.Headline = result.MayWedge, strings.Replace(w.Headline, "would wedge", "is already stuck", 1)
		w.Details = append(w.Details, "This change leaves it alone and is not the cause, so it is not waited for.")
		w.AlreadyStuck = true
	}
	return nil
}

func (s *subject) leftAlone() bool { return s.object != nil && !s.changed }

func (f *forecaster) isFresh() bool {
	if f.change.Attempt != Unrecorded {
		return f.change.Attempt == Fresh
	}
	// A hook runs every time, so it is no sign of a new revision.
	return !f.present && slices.ContainsFunc(f.base.subjects, func(s *subject) bool {
		return s.changed && !s.silent && s.object != nil && !s.object.IsHook()
	})
}

// findStuck plays the cluster on with none of the change, for the workloads that
// the change leaves alone.
func (f *forecaster) findStuck() error {
	asIs := Change{Attempt: Resumed, Batched: f.change.Batched, Admitted: f.change.Admitted, Dependents: f.change.Dependents, PausedUnasked: f.change.PausedUnasked}
	for _, s := range f.base.subjects {
		if s.leftAlone() {
			asIs.Apply = append(asIs.Apply, s.object)
		}
	}
	all, err := Run(f.ctx, f.snap, asIs, Options{VerdictsOnly: true})
	if err != nil {
		return err
	}
	f.stuck = map[string]result.Forecast{}
	for _, w := range all.Workloads {
		if w.Verdict == result.Wedges {
			f.stuck[w.Object] = w
		}
	}
	return nil
}
