package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/release/plan/compare"
	"github.com/berth-k8s/berth/internal/removal"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/rollout"
)

// describe gives the plan's remarks on a batched workload: each step's counts,
// and the limits that Kubernetes sets to them.
func (m *Move) describe() []string {
	replicas, steps := replicasOf(m.ObjectPlan), m.Progress.Steps
	counts, limits := m.shape(replicas)
	var notes []string
	if m.Progress.Drain {
		notes = append(notes, "the pods of the unfinished rollout go back to the stable revision first, and the steps start again")
	}
	for i, step := range steps {
		note := fmt.Sprintf("step %d of %d: %s", i+1, len(steps), step)
		if step.IsBatch() {
			updated, old := counts(steps.Target(steps.BatchAt(i), replicas))
			note += fmt.Sprintf(" (batch %d: %d new, %d old)", steps.BatchAt(i), updated, old)
		}
		if m.Progress.Started && i == m.Progress.Step {
			note += " <- now"
		}
		notes = append(notes, note)
	}
	for _, each := range m.Gates {
		notes = append(notes, each.Describe())
	}
	return append(notes, limits...)
}

// shape returns how many new and old pods run at a target, and why that or the
// way there is not quite what the manifest asks for. A manifest that does not
// decode is refused anyway.
func (m *Move) shape(replicas int) (counts func(target int) (updated, old int), limits []string) {
	counts = func(target int) (int, int) { return target, replicas - target }
	first := m.Progress.Steps.Target(1, replicas)
	var deployment appsv1.Deployment
	var statefulSet appsv1.StatefulSet
	var daemonSet, stable appsv1.DaemonSet
	switch kind := m.ID.GroupKind(); {
	case replicas == 0:
		limits = append(limits, "it has no pods now, and all that it gets later will be new")
	case kind == manifest.Deployment && m.Manifest.Decode(&deployment) == nil:
		l := batch.LimitsOf(deployment.Spec.Strategy, replicas)
		counts = func(target int) (int, int) { return target, l.OldAt(target) }
		if first+l.OldAt(first) > replicas {
			limits = append(limits, "one spare old pod runs until the last batch: no pod may be unavailable, and Kubernetes cannot hold a Deployment with maxSurge and maxUnavailable both 0")
		}
	case kind == manifest.StatefulSet && m.Manifest.Decode(&statefulSet) == nil:
		counts = func(target int) (int, int) {
			old := min(replicas, batch.Partition(&statefulSet, replicas, target))
			return replicas - old, old
		}
		limits = append(limits, "a StatefulSet cannot surge, so each pod stops before its replacement starts")
		if _, old := counts(replicas); old > 0 {
			limits = append(limits, fmt.Sprintf("the manifest's own partition keeps %d pods at the old revision", old))
		}
	case kind == manifest.DaemonSet && m.Manifest.Decode(&daemonSet) == nil:
		if batch.OnlySurges(&daemonSet) && first < replicas {
			limits = append(limits, "eviction cannot surge, so maxSurge holds only in the last batch: until then one node at a time is without its pod")
		}
		if m.Stable != nil && m.Stable.Decode(&stable) == nil && !batch.SameNodes(&stable.Spec.Template.Spec, &daemonSet.Spec.Template.Spec) {
			limits = append(limits, "the template's choice of nodes changes, which Kubernetes acts on at once: nodes gain and lose pods outside the batches, and a pod that is replaced during a pause is new")
		}
	}
	return counts, limits
}

// batchRefusals finds what rules steps out on this cluster.
type batchRefusals struct {
	goal    *Goal
	objects compare.Set
	said    *remarks
	// rollouts holds Kruise's and Argo's, by namespace.
	rollouts map[string][]*manifest.Object
}

func (b *batchRefusals) check(ctx context.Context, m *Move) error {
	annotated := m.Manifest.Annotation(manifest.StepsAnnotation) != ""
	if m.Progress == nil && !annotated || m.Progress != nil && m.Progress.Finished() {
		return nil
	}
	rollouts, err := b.rolloutsIn(ctx, m.ID.Namespace)
	if err != nil {
		return err
	}
	why := cmp.Or(batch.Unfit(m.Manifest), batch.ControlledBy(m.Desired, b.goal.Manifests))
	if why != "" && annotated {
		// Check has said so.
		return nil
	}
	why = cmp.Or(why, batch.ControlledBy(cmp.Or(m.Live, m.Desired), rollouts))
	if why == "" && m.Progress != nil && m.ID.GroupKind() == manifest.DaemonSet {
		if why, err = b.neverEvicts(ctx, m); err != nil {
			return err
		}
	}
	if why != "" {
		b.said.report(m.Manifest.Errorf(batch.Rule, batch.StepsPath(), "%s", why))
	}
	return nil
}

func (b *batchRefusals) rolloutsIn(ctx context.Context, namespace string) ([]*manifest.Object, error) {
	found, read := b.rollouts[namespace]
	if read {
		return found, nil
	}
	for _, kind := range []schema.GroupKind{batch.KruiseRollout, batch.ArgoRollout} {
		resource, err := b.goal.Client.AnyVersion(kind.WithVersion(""))
		if err != nil {
			continue
		}
		list, err := b.goal.Client.List(ctx, resource, namespace, metav1.ListOptions{})
		if cluster.IsUnreachable(err) || ctx.Err() != nil {
			return nil, err
		}
		if err != nil {
			b.said.note("Whether a rollout of %s controls a workload with steps was not checked: %v.", kind.Group, err)
		}
		for _, item := range list.Items {
			found = append(found, manifest.New(item.Object, nil))
		}
	}
	b.rollouts[namespace] = found
	return found, nil
}

// neverEvicts says why budgets would hold a DaemonSet's batches up for ever.
func (b *batchRefusals) neverEvicts(ctx context.Context, m *Move) (string, error) {
	var daemonSet appsv1.DaemonSet
	desired := replicasOf(m.ObjectPlan)
	if m.Manifest.Decode(&daemonSet) != nil || desired == 0 || batch.OnlySurges(&daemonSet) && m.Progress.Steps.Target(1, desired) == desired {
		return "", nil
	}
	oldLabels, _, _ := unstructured.NestedStringMap(cmp.Or(m.Stable, manifest.New(m.Live.Object, nil)).Object, "spec", "template", "metadata", "labels")
	budgets, err := b.budgetsIn(ctx, m.ID.Namespace)
	budgets = slices.DeleteFunc(budgets, func(budget *policyv1.PodDisruptionBudget) bool { return !batch.Covers(budget, oldLabels) })
	var pods []metav1.PartialObjectMetadata
	if err == nil && len(budgets) == 1 {
		selector := strings.TrimPrefix(metav1.FormatLabelSelector(budgets[0].Spec.Selector), "<none>")
		pods, err = b.goal.Client.ListMetadata(ctx, corev1.SchemeGroupVersion.WithResource("pods"), m.ID.Namespace, metav1.ListOptions{LabelSelector: selector})
	}
	if apierrors.IsForbidden(err) {
		b.said.note("Whether disruption budgets allow the evictions of %s was not checked: %v.", m.Object, err)
		return "", nil
	}
	return batch.NeverEvicts(budgets, max(desired, len(pods))), err
}

// budgetsIn returns the budgets that will be in force while batches run: the
// input's have been applied by then, and nothing has been pruned.
func (b *batchRefusals) budgetsIn(ctx context.Context, namespace string) ([]*policyv1.PodDisruptionBudget, error) {
	live, err := b.goal.Client.Typed.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	byName := map[string]*policyv1.PodDisruptionBudget{}
	for i := range live.Items {
		byName[live.Items[i].Name] = &live.Items[i]
	}
	for _, o := range b.objects.All {
		budget := &policyv1.PodDisruptionBudget{}
		if o.ID.Group == policyv1.GroupName && o.ID.Kind == "PodDisruptionBudget" && o.ID.Namespace == namespace && o.Manifest.Decode(budget) == nil {
			byName[budget.Name] = budget
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *policyv1.PodDisruptionBudget) int { return strings.Compare(a.Name, b.Name) }), nil
}

// refuseStranding stops a plan that would let go of a workload in the middle of
// its steps. It would stay paused, with nothing left that could finish it.
func refuseStranding(g *Goal, removals []*Removal, said *remarks) {
	for _, r := range removals {
		if r.Action == result.Keep && r.Verdict.Action != removal.Leave && rollout.Holds(r.Live) && g.Record.Rollout.Workload(r.Item.ID()) != nil {
			said.report(manifest.Finding{
				Severity: manifest.Error, Rule: batch.Rule, Object: r.Object,
				Message: fmt.Sprintf("it would be left in the middle of its rollout: first run '%s --all' or '%s'", g.Command("promote"), g.Command("abort")),
			})
		}
	}
}
