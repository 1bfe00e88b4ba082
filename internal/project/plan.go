package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/release"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/plan/placement"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/saved"
	"github.com/berth-k8s/berth/internal/source/generated"
)

// job is one verb on an environment.
type job struct {
	*Command
	verb plan.Verb
	// preview is set if the plans will not be carried out.
	preview bool
	sites   []*site
	// findings are about no one target.
	findings []manifest.Finding

	// reviewing lets one question be asked at a time.
	reviewing sync.Mutex
	// strayed is set once a release has done something that the joint forecast did not foresee.
	strayed atomic.Bool
}

// Plan works out what Apply would do. With save it also returns the plan to save, unless that is refused.
func (c *Command) Plan(ctx context.Context, save bool) (*result.ProjectPlan, *saved.File, error) {
	j := &job{Command: c, verb: plan.Apply, preview: true}
	if err := j.plan(ctx); err != nil {
		return nil, nil, err
	}
	summary := j.summarise(j.sites...)
	if !save || summary.Refused {
		return summary, nil, nil
	}
	f, err := saved.New(ctx, summary.Project.Project, summary.Environment, j.subjects())
	return summary, f, err
}

// plan plans every release on every cluster, and writes nothing.
func (j *job) plan(ctx context.Context) (err error) {
	if j.verb == plan.Apply {
		if err := j.Inputs.gather(ctx, j.Environment, j.releases()); err != nil {
			return err
		}
	}
	if j.sites, err = j.connect(ctx); err != nil {
		return err
	}
	for _, s := range j.sites {
		if err := j.gather(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.name(), err)
		}
		s.arrange(j.verb)
		if err := j.planSite(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// planSite plans a cluster's releases together.
func (j *job) planSite(ctx context.Context, s *site) error {
	if err := j.prepareAll(ctx, s); err != nil {
		return err
	}
	// Only now is it known what moves from one release to another, and so must not be pruned.
	if s.cede() {
		if err := j.prepareAll(ctx, s); err != nil {
			return err
		}
	}
	return j.checkTogether(ctx, s)
}

// prepareAll plans side by side, but forecasts one after another, on one reading of the cluster.
func (j *job) prepareAll(ctx context.Context, s *site) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var namespaces []string
	for _, u := range s.units {
		namespaces = append(namespaces, u.Namespace)
	}
	series, turns := placement.NewSeries(s.client, namespaces), map[*unit]*placement.Turn{}
	for _, u := range s.units {
		turns[u] = series.Next()
	}
	schedule(s.units, needsOf, DefaultConcurrency, func(u *unit) bool {
		defer turns[u].Pass()
		if err := j.prepare(ctx, s, u, turns[u].Run); err != nil {
			stop(fmt.Errorf("release %s on %s: %w", u, s.name(), err))
		}
		return true
	})
	return context.Cause(ctx)
}

// prepare gives a unit its plan, or the reason for having none.
func (j *job) prepare(ctx context.Context, s *site, u *unit, place placement.Func) error {
	if u.left != "" || ctx.Err() != nil {
		return ctx.Err()
	}
	change := plan.Change{Verb: u.verb, Preview: j.preview, Promotion: j.Promotion, Options: j.optionsFor(u.release, u.verb), Place: place, Ceded: u.ceded}
	change.Progress = labelled(j.Options.Progress, u)
	// Whatever follows a release relies on its being ready.
	change.NoWait = change.NoWait && s == j.sites[len(j.sites)-1] &&
		!slices.ContainsFunc(s.units, func(other *unit) bool { return other.left == "" && slices.Contains(other.after, u) })
	if u.verb == plan.Apply {
		change.Check.KubeVersion = cmp.Or(change.Check.KubeVersion, s.client.Version)
		var err error
		if change.Input, err = j.Inputs.open(ctx, u.release, u.Namespace, s.client.Version); err != nil {
			return err
		}
		change.Provided, u.inherited = u.fromNeeds()
		crds, _ := check.CRDsOf(change.Provided)
		change.Check.CRDs = slices.Concat(change.Check.CRDs, crds)
	}
	if u.verb == plan.Uninstall {
		change.Gone = u.goneFirst()
	}
	p, err := release.Prepare(ctx, u.Target, change)
	if _, missing := errors.AsType[*record.NotFoundError](err); missing {
		u.plan, u.summary, u.left = nil, nil, "it is not installed"
		return nil
	}
	if err == nil {
		u.plan, u.summary = p, p.Summary
	}
	return err
}

// fromNeeds returns what the releases that it needs have yet to write, and what they have newly generated.
func (u *unit) fromNeeds() (provided []*manifest.Object, fresh []generated.Field) {
	for _, need := range closure(u, needsOf) {
		if need.plan != nil && need.outcome == nil {
			provided, fresh = append(provided, need.plan.Provides()...), append(fresh, need.plan.Fresh...)
		}
	}
	return provided, fresh
}

// goneFirst returns what the releases before it have yet to delete, and which then needs nothing of it any more.
func (u *unit) goneFirst() map[types.UID]bool {
	gone := map[types.UID]bool{}
	for _, earlier := range closure(u, needsOf) {
		if earlier.plan == nil || earlier.outcome != nil {
			continue
		}
		for _, r := range earlier.plan.Removals {
			if r.Action == result.Delete && r.Live != nil {
				gone[r.Live.GetUID()] = true
			}
		}
	}
	return gone
}

// subject is the unit's plan, to be compared with another.
func (u *unit) subject() saved.Subject { return saved.Subject{Plan: u.plan, Inherited: u.inherited} }

func (j *job) subjects() [][]saved.Subject {
	subjects := make([][]saved.Subject, len(j.sites))
	for i, s := range j.sites {
		for _, u := range s.planned() {
			subjects[i] = append(subjects[i], u.subject())
		}
	}
	return subjects
}

func (s *site) planned() []*unit {
	return slices.DeleteFunc(slices.Clone(s.units), func(u *unit) bool { return u.plan == nil })
}

// labelled names the release in the events that name no object.
func labelled(report progress.Func, u *unit) progress.Func {
	return func(e progress.Event) {
		if e.Object == "" && e.Message != "" && !strings.Contains(e.Message, "release "+u.Name+" ") {
			e.Message = u.String() + ": " + e.Message
		}
		if report != nil {
			report(e)
		}
	}
}

// summarise gives some clusters' plans as the user is shown them.
func (j *job) summarise(sites ...*site) *result.ProjectPlan {
	summary := &result.ProjectPlan{Project: heading[*result.TargetPlan](j.Environment), Findings: append([]manifest.Finding{}, j.findings...)}
	summary.Refused = manifest.HasErrors(j.findings)
	for _, s := range sites {
		summary.Clusters, summary.Notes = append(summary.Clusters, s.name()), append(summary.Notes, s.notes...)
		for _, u := range s.units {
			row := u.row()
			summary.Targets = append(summary.Targets, row)
			summary.HasChanges, summary.Refused = summary.HasChanges || row.HasChanges, summary.Refused || row.Refused
		}
	}
	return summary
}

func (u *unit) row() *result.TargetPlan {
	row := &result.TargetPlan{
		Context: u.Client.Context, Namespace: u.Namespace, Release: u.Name, Absence: u.absence,
		Progress: u.progress, Reason: u.left, Outcome: u.outcome,
	}
	if u.release != nil && u.absence == "" {
		row.Needs = u.release.Needs
	}
	switch {
	case row.Outcome != nil:
	case u.summary != nil:
		row.Outcome = &result.Outcome{Plan: u.summary}
	default:
		row.Outcome = &result.Outcome{Plan: result.NewPlan()}
		row.Server = u.Client.Config.Host
	}
	return row
}
