package saved

import (
	"context"
	"errors"
	"slices"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/result"
)

// ErrStale means that what was reviewed is not what would run.
var ErrStale = errors.New("the saved plan no longer holds: plan again, and have that reviewed")

// Plan is release.Plan, and also returns the plan to save. That is nil if it is refused.
func Plan(ctx context.Context, r *release.Release, input plan.Input) (*result.Plan, *File, error) {
	p, err := release.Prepare(ctx, r.Target, plan.Change{Verb: plan.Apply, Input: input, Preview: true, Options: r.Options})
	if err != nil {
		return nil, nil, err
	}
	if p.Summary.Refused {
		return p.Summary, nil, nil
	}
	f, err := New(ctx, "", "", [][]Subject{{{Plan: p}}})
	return p.Summary, f, err
}

// Apply is release.Apply, but writes nothing unless the plan is the saved one.
func (f *File) Apply(ctx context.Context, r *release.Release, input plan.Input) (*result.Outcome, error) {
	p, err := release.Prepare(ctx, r.Target, plan.Change{Verb: plan.Apply, Input: input, Options: r.Options})
	if err != nil {
		return nil, err
	}
	verdict, err := f.Check(ctx, "", "", [][]Subject{{{Plan: p}}})
	if err != nil {
		return nil, err
	}
	differences := slices.Concat(verdict.Whole, verdict.Of[p.Summary])
	summary := Refuse(p.Summary, Findings(differences)...)
	switch err = r.Review(summary, !summary.Refused && !p.Idle); {
	case err != nil:
	case len(differences) > 0:
		err = ErrStale
	default:
		return release.Commit(ctx, p, noOther(r.Review), r.Yes)
	}
	return &result.Outcome{Plan: summary, Error: err.Error()}, err
}

// noOther shows a plan that has taken the place of the saved one, and refuses it.
func noOther(review release.Review) release.Review {
	return func(summary *result.Plan, _ bool) error { return errors.Join(review(summary, false), ErrStale) }
}

// Findings returns the differences as errors.
func Findings(differences []Difference) (findings []manifest.Finding) {
	for _, d := range differences {
		findings = append(findings, manifest.Finding{Severity: manifest.Error, Rule: Rule, Object: d.Object, Field: d.Field, Message: d.Message})
	}
	return findings
}

// Refuse returns a copy of a summary with more findings, whose errors refuse it.
func Refuse(summary *result.Plan, findings ...manifest.Finding) *result.Plan {
	refused := *summary
	refused.Findings = append(slices.Clone(summary.Findings), findings...)
	refused.Refused = summary.Refused || manifest.HasErrors(findings)
	return &refused
}
