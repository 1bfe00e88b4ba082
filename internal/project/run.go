package project

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/plan/placement"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/saved"
)

// markTimeout bounds the marking of a release's record, which outlasts Ctrl-C.
const markTimeout = 10 * time.Second

// Run plans a verb for the whole environment, has that reviewed, and carries it
// out. The summary is nil only if there is no plan.
func (c *Command) Run(ctx context.Context, verb plan.Verb) (*result.ProjectPlan, error) {
	j := &job{Command: c, verb: verb}
	if err := j.plan(ctx); err != nil {
		return nil, err
	}
	stale, err := j.holdToSaved(ctx)
	if err != nil {
		return nil, err
	}
	if err = j.review(j.summarise(j.sites...), j.sites...); stale {
		err = saved.ErrStale
	}
	// A plan ages while the user reads it, and while the clusters before its own are changed.
	aged, halted := !c.Options.Yes, err != nil
	for _, s := range j.sites {
		if halted {
			break
		}
		if aged && s.hasWork() {
			if err = j.refresh(ctx, s); err != nil {
				err = fmt.Errorf("%s was not changed: %w", s.name(), err)
				break
			}
		}
		aged = aged || s.hasWork()
		// No failure closes the way back.
		halted = !j.runSite(ctx, s) && verb != plan.Abort
	}
	return j.conclude(ctx, err)
}

// holdToSaved refuses whatever differs from the saved plan, and reports whether anything does.
func (j *job) holdToSaved(ctx context.Context) (stale bool, err error) {
	if j.Saved == nil {
		return false, nil
	}
	verdict, err := j.Saved.Check(ctx, j.Environment.Project.Name, j.Environment.Name, j.subjects())
	j.findings, stale = saved.Findings(verdict.Whole), len(verdict.Whole) > 0
	for _, s := range j.sites {
		for _, u := range s.planned() {
			differences := verdict.Of[u.plan.Summary]
			u.summary, stale = saved.Refuse(u.summary, saved.Findings(differences)...), stale || len(differences) > 0
		}
	}
	return stale, err
}

func (s *site) hasWork() bool {
	return slices.ContainsFunc(s.planned(), func(u *unit) bool { return !u.plan.Idle })
}

func (j *job) review(summary *result.ProjectPlan, sites ...*site) error {
	if err := j.Review(summary, !summary.Refused && slices.ContainsFunc(sites, (*site).hasWork)); err != nil || !summary.Refused {
		return err
	}
	return release.ErrRefused
}

// refresh plans a cluster again, and has that reviewed if it goes beyond what was agreed to.
func (j *job) refresh(ctx context.Context, s *site) error {
	// A promote is for the pauses that were shown, and its commit looks again by itself.
	if j.verb == plan.Promote {
		return nil
	}
	agreed := map[*unit]*saved.Outline{}
	for _, u := range s.planned() {
		agreed[u] = u.subject().Outline()
	}
	if err := j.planSite(ctx, s); err != nil {
		return err
	}
	var differences []saved.Difference
	for _, u := range s.planned() {
		differences = append(differences, u.subject().Differences(agreed[u], saved.OrPart)...)
	}
	summary := j.summarise(s)
	if len(differences) == 0 && !summary.Refused {
		return nil
	}
	return j.reviewAgain(summary, s.name()+" has changed since the plan was made", differences)
}

// reviewAgain shows a plan that takes the place of one that was agreed to.
func (j *job) reviewAgain(summary *result.ProjectPlan, why string, differences []saved.Difference) error {
	j.reviewing.Lock()
	defer j.reviewing.Unlock()
	if why != "" {
		var texts []string
		for _, d := range differences {
			texts = append(texts, d.String())
		}
		if len(texts) > 0 {
			why += " (" + phrase.Some(texts) + ")"
		}
		j.Options.Progress.Send("", progress.Warning, why+", so here is a new plan")
	}
	switch err := j.Review(summary, !summary.Refused && j.Saved == nil); {
	case err != nil:
		return errors.New("its new plan was not agreed to")
	case summary.Refused:
		return errors.New("its new plan is refused")
	case j.Saved != nil:
		return saved.ErrStale
	}
	return nil
}

// runSite works on a cluster's releases as their order allows, and reports whether all are done.
func (j *job) runSite(ctx context.Context, s *site) bool {
	if len(j.sites) > 1 && s.hasWork() {
		j.Options.Progress.Send("", progress.Info, "On "+s.name()+":")
	}
	j.strayed.Store(false)
	schedule(s.units, afterOf, j.Concurrency, func(u *unit) bool {
		if ctx.Err() != nil {
			return false
		}
		if u.plan != nil {
			u.outcome, u.err = j.runUnit(ctx, s, u)
		}
		if u.progress = u.ending(); u.plan != nil && !u.plan.Idle {
			j.Options.Progress.Send("release "+u.String(), progress.Info, strings.ReplaceAll(string(u.progress), "-", " "))
		}
		return u.passes() || j.verb == plan.Abort
	})
	return !slices.ContainsFunc(s.units, func(u *unit) bool { return !u.passes() })
}

func (j *job) runUnit(ctx context.Context, s *site, u *unit) (outcome *result.Outcome, err error) {
	alone := func(plan *result.Plan) *result.ProjectPlan {
		u.summary = plan
		return j.summarise(&site{client: s.client, units: []*unit{u}})
	}
	if j.verb != plan.Promote && slices.ContainsFunc(closure(u, afterOf), func(earlier *unit) bool { return earlier.plan != nil && !earlier.plan.Idle }) {
		agreed := u.subject().Outline()
		differences, err := j.prepareAgain(ctx, s, u, agreed)
		if u.plan == nil {
			return nil, err
		}
		if err == nil && (len(differences) > 0 || u.summary.Refused) {
			j.strayed.Store(true)
			err = j.reviewAgain(alone(u.summary), fmt.Sprintf("the plan for %s has changed now that the releases before it are done", u), differences)
			// The question may have taken any time.
			u.aged = !j.Options.Yes
		}
		if err != nil {
			return &result.Outcome{Plan: u.summary, Error: err.Error()}, err
		}
	}
	review := func(summary *result.Plan, _ bool) error {
		j.strayed.Store(true)
		return j.reviewAgain(alone(summary), "", nil)
	}
	outcome, err = release.Commit(ctx, u.plan, review, !u.aged && j.verb != plan.Promote)
	if u.verb == plan.Apply && outcome.State != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), markTimeout)
		defer cancel()
		if failure := u.Store().Join(ctx, u.plan.Record); failure != nil {
			j.Options.Progress.Send("", progress.Warning, failure.Error())
		}
	}
	return outcome, err
}

// prepareAgain renders and checks a release on the cluster as its needs have left
// it. The joint forecast stands, unless this or another plan has changed.
func (j *job) prepareAgain(ctx context.Context, s *site, u *unit, agreed *saved.Outline) ([]saved.Difference, error) {
	if err := discover(ctx, u.plan); err != nil {
		return nil, err
	}
	var place placement.Func
	if !j.strayed.Load() {
		place = placement.Repeat(u.plan.Summary.Forecast)
	}
	if err := j.prepare(ctx, s, u, place); err != nil || u.plan == nil {
		return nil, err
	}
	differences := u.subject().Differences(agreed, saved.OrPart)
	if len(differences) == 0 || place == nil {
		return differences, nil
	}
	return differences, j.prepare(ctx, s, u, nil)
}

// discover learns the kinds that earlier releases have added. Discovery lists one a moment after its CRD is ready.
func discover(ctx context.Context, p *plan.Plan) error {
	if err := p.Client.Refresh(ctx); err != nil {
		return err
	}
	defined := manifest.ScopesOf(p.Provided)
	var kinds []schema.GroupVersionKind
	for _, m := range p.Manifests {
		if _, isNew := defined[m.GroupKind()]; isNew {
			kinds = append(kinds, m.GroupVersionKind())
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return p.Client.AwaitServed(ctx, kinds)
}
