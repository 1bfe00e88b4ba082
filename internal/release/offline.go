package release

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/order"
	"github.com/berth-k8s/berth/internal/preflight"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/plan/labelplan"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// PlanOffline checks the input and forecasts it on a snapshot. The plan has no
// diff, since a snapshot holds no whole objects. The input may be empty if nodes
// are to be lost. The namespace is that of the options' checks.
func PlanOffline(ctx context.Context, snap *snapshot.Snapshot, name string, input plan.Input, options plan.Options) (*result.Plan, error) {
	s := result.NewPlan()
	s.Release, s.Namespace, s.Snapshot = name, cmp.Or(options.Check.Namespace, metav1.NamespaceDefault), snap
	options.Check.Namespace = s.Namespace
	findings := withOwn(input, Check(input.Objects, options.Check), options.Check)
	if s.Findings = append(s.Findings, findings...); len(input.Objects) == 0 && options.Forecast.WithoutNodes == nil && !manifest.HasErrors(findings) {
		s.Findings = append(s.Findings, manifest.Finding{Severity: manifest.Error, Rule: plan.RuleEmpty, Message: "the input has no objects"})
	}
	if !manifest.HasErrors(s.Findings) {
		if err := forecastOffline(ctx, s, input.Objects, options); err != nil {
			return nil, err
		}
	}
	if !manifest.HasErrors(input.Findings) {
		s.Findings = preflight.Offline(input.Objects, s.Findings, options.Check)
		s.Forecast = preflight.Temper(s.Forecast, s.Findings)
	}
	manifest.SortFindings(s.Findings)
	s.Refused = s.Refused || manifest.HasErrors(s.Findings)
	return s, nil
}

func forecastOffline(ctx context.Context, s *result.Plan, objects []*manifest.Object, options plan.Options) error {
	scopes := manifest.ScopesOf(objects)
	for _, crd := range s.Snapshot.CRDs {
		scopes[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = crd.Spec.Scope != "Cluster"
	}
	scopes.Resolve(objects, s.Namespace)
	// The checks have reported what is wrong with the order.
	objects, _ = order.Sort(objects, s.Namespace)
	if options.Charts.NoHooks {
		objects = slices.DeleteFunc(objects, (*manifest.Object).IsHook)
	}

	options.Phase("forecasting")
	change := forecast.Change{Apply: objects, Steps: options.Batches.Steps, WithoutNodes: options.Forecast.WithoutNodes, Earlier: options.Forecast.Earlier, Unsticks: true}
	change.Delete = prunedAutoscalers(s, objects)
	if slices.ContainsFunc(objects, func(o *manifest.Object) bool { return o.GroupKind() == manifest.NodeLabels }) {
		labels, err := labelplan.OnSnapshot(ctx, s.Snapshot, labelplan.Request{
			Namespace: s.Namespace, Name: s.Release, Change: forecast.Change{Apply: objects}, AllowDisruption: options.AllowDisruption,
		})
		if err != nil {
			return err
		}
		// A plan on a snapshot has no list of changes, and one of these alone would mislead.
		for _, change := range labels.Changes {
			for _, note := range change.Notes {
				s.Notes = append(s.Notes, change.Object+": "+note+".")
			}
		}
		s.Nodes, s.Impact, s.AlsoAffected = labels.Nodes, labels.Impact, labels.AlsoAffected
		s.Findings, s.Notes, change.NodeLabels = append(s.Findings, labels.Findings...), append(s.Notes, labels.Notes...), labels.During(s.Snapshot)
	}
	verdicts, err := forecast.Run(ctx, s.Snapshot, change, options.Forecast.Options)
	if err != nil {
		return err
	}
	refused, notes := options.Forecast.Refuses(verdicts)
	s.Forecast, s.Notes, s.Refused = append(s.Forecast, verdicts.Workloads...), slices.Concat(s.Notes, verdicts.Notes, notes), refused
	// With nothing to compare with, a change is whatever moves a pod or a label.
	s.HasChanges = len(s.Nodes) > 0 || len(objects) > 0 && len(verdicts.Workloads) > 0
	return nil
}

// prunedAutoscalers goes by labels, since a snapshot lacks the release's record. Of all that
// is pruned, only they bear on the rollout: their workloads get the manifests' replicas.
func prunedAutoscalers(s *result.Plan, objects []*manifest.Object) (ids []manifest.ID) {
	for _, o := range slices.Concat(s.Snapshot.Objects(snapshot.HorizontalPodAutoscaler), s.Snapshot.Objects(snapshot.KEDAScaledObject)) {
		kind := o.GetObjectKind().GroupVersionKind()
		id := manifest.ID{Group: kind.Group, Kind: kind.Kind, Namespace: o.GetNamespace(), Name: o.GetName()}
		// KEDA copies its labels to the HPA that it makes.
		if owner.Marked(record.Target{Namespace: s.Namespace, Name: s.Release}, o) && metav1.GetControllerOfNoCopy(o) == nil &&
			!slices.ContainsFunc(objects, func(m *manifest.Object) bool { return m.ID() == id }) {
			ids = append(ids, id)
		}
	}
	return ids
}
