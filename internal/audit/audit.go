// Package audit finds the workloads that would not get through the next rollout,
// restart, drain or zone outage, by simulating each of those on a snapshot. It
// writes nothing, and knows nothing of releases.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/forecast/evict"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// The rules' names are a contract.
const (
	CannotRestart = "cannot-restart"
	RolloutWedges = "rollout-wedges"
	BlocksDrain   = "blocks-drain"
	DownOnDrain   = "down-on-drain"
	ZoneLoss      = "zone-loss"
)

// rules are in the order of the report.
var rules = []string{CannotRestart, RolloutWedges, BlocksDrain, DownOnDrain, ZoneLoss}

// auditor is one audit under way.
type auditor struct {
	ctx     context.Context
	snap    *snapshot.Snapshot
	options forecast.Options
	cluster *evict.Cluster
	// client is nil for a snapshot of no live cluster.
	client *cluster.Client
	// workloads are those to report on, by name.
	workloads []*evict.Workload
	audited   sets.Set[*evict.Workload]

	findings []result.AuditFinding
	// found and unsettled hold, by rule, the workloads that break it and those that may.
	found, unsettled map[string]sets.Set[string]
}

// Run audits one namespace, or with none the whole cluster. The client may be nil.
func Run(ctx context.Context, client *cluster.Client, snap *snapshot.Snapshot, namespace string, options forecast.Options) (*result.Audit, error) {
	c, err := evict.Open(ctx, snap, options)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	a := &auditor{
		ctx: ctx, snap: snap, options: options, cluster: c, client: client, findings: []result.AuditFinding{},
		found: map[string]sets.Set[string]{}, unsettled: map[string]sets.Set[string]{},
		workloads: slices.DeleteFunc(c.Workloads(), func(w *evict.Workload) bool { return namespace != "" && w.ID.Namespace != namespace || !isLive(w) }),
	}
	if namespace != "" && snap.Known(snapshot.Namespace) && len(a.workloads) == 0 &&
		!slices.ContainsFunc(snap.Objects(snapshot.Namespace), func(o snapshot.Object) bool { return o.GetName() == namespace }) {
		return nil, fmt.Errorf("there is no namespace %s", namespace)
	}
	a.audited = sets.New(a.workloads...)
	for _, rule := range rules {
		a.found[rule], a.unsettled[rule] = sets.New[string](), sets.New[string]()
	}
	checks := []func() error{a.restarts, a.rollouts, a.drains, a.zones}
	if !a.seesNodes() {
		checks = checks[:1]
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(a.findings, func(x, y result.AuditFinding) int {
		return cmp.Or(slices.Index(rules, x.Rule)-slices.Index(rules, y.Rule), cmp.Compare(x.Object, y.Object))
	})
	return &result.Audit{Namespace: namespace, Workloads: len(a.workloads), Findings: a.findings, Notes: a.notes(namespace), Snapshot: snap}, nil
}

// isLive leaves out what has no pod and is not meant to have one.
func isLive(w *evict.Workload) bool {
	if cron, ok := w.Object.(*batchv1.CronJob); ok {
		return !ptr.Deref(cron.Spec.Suspend, false)
	}
	replicas, _ := evict.Replicas(w.Object)
	return len(w.Pods) > 0 || replicas > 0
}

// isService reports whether a workload is meant to run for good.
func isService(w *evict.Workload) bool {
	kind := w.ID.GroupKind()
	return kind != manifest.Pod && kind != manifest.Job && kind != manifest.CronJob
}

func (a *auditor) seesNodes() bool {
	return len(a.snap.Nodes) > 0 && a.snap.Known(snapshot.Node) && a.snap.Known(snapshot.Pod)
}

// wants reports whether a workload is audited, and has no finding of this rule yet.
func (a *auditor) wants(rule string, w *evict.Workload) bool {
	return a.audited.Has(w) && !a.found[rule].Has(w.ID.String())
}

// report takes a finding that has its Object, Headline, Details and Remedies.
func (a *auditor) report(rule string, f result.AuditFinding) {
	f.Rule, f.Severity = rule, manifest.Error
	if rule == DownOnDrain || rule == ZoneLoss {
		f.Severity = manifest.Warning
	}
	f.Message = strings.Join(strings.Fields(f.Headline+" "+strings.Join(f.Details, " ")), " ")
	f.Remedies = append([]string{}, f.Remedies...)
	a.findings = append(a.findings, f)
	a.found[rule].Insert(f.Object)
}

// judge glances at a drain, settles what that shows of the suspects, and reports those that are certain to suffer the effect.
func (a *auditor) judge(rule string, d evict.Drain, effect result.Effect, headline string, suspect func(evict.Glimpse) bool) error {
	glimpses, err := a.cluster.Glance(d)
	suspects := sets.New[*evict.Workload]()
	for _, g := range glimpses {
		if suspect(g) {
			suspects.Insert(g.Workload)
		}
	}
	if err != nil || len(suspects) == 0 {
		return err
	}
	drain, err := a.cluster.Judge(d, suspects.Has)
	if err != nil {
		return err
	}
	for _, impact := range drain.Impact {
		switch {
		case impact.Effect != effect:
		case impact.Certain:
			a.report(rule, findingOf(impact, headline))
		default:
			a.unsettled[rule].Insert(impact.Object)
		}
	}
	return nil
}

func findingOf(impact result.DrainImpact, headline string) result.AuditFinding {
	return result.AuditFinding{
		Finding:  manifest.Finding{Object: impact.Object},
		Headline: headline, Details: impact.Details, Remedies: impact.Remedies, Obstacle: impact.Obstacle,
	}
}

// notes say what was not checked.
func (a *auditor) notes(namespace string) []string {
	var notes []string
	if !a.seesNodes() {
		notes = append(notes, "Without the cluster's nodes and all their pods nothing can be placed, so only what pods refer to and admission were checked.")
	}
	// A dump lacks most kinds because the cluster has none. These are too central to take so.
	central := []snapshot.Kind{snapshot.Node, snapshot.Pod, snapshot.PodDisruptionBudget, snapshot.ConfigMap, snapshot.Secret}
	for _, kind := range slices.Sorted(maps.Keys(a.snap.Gaps)) {
		gap := a.snap.Gaps[kind]
		if (gap.Reason == snapshot.Forbidden || slices.Contains(central, kind)) && (kind == snapshot.Pod || !slices.Contains(gap.Namespaces, namespace)) {
			notes = append(notes, evict.Unread(kind, gap))
		}
	}
	for _, rule := range rules {
		if objects := sets.List(a.unsettled[rule].Difference(a.found[rule])); len(objects) > 0 {
			notes = append(notes, fmt.Sprintf("%s is not settled for %s: it depends on a race, or on what berth cannot see.", rule, phrase.Few(objects)))
		}
	}
	return notes
}
