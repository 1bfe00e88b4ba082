// Package evidence reads what package readiness judges: a workload's pods, the
// events round them, and how a Job ended. It writes nothing, and decides nothing.
package evidence

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/readiness"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

// fewWorkloads is how many are worth a list each, before one list of the whole namespace is cheaper.
const fewWorkloads = 8

// reportWithin is how long an operator gets to write a first status. Many kinds that could have one never do.
const reportWithin = 10 * time.Second

// Glance starts an observation with what the object itself says.
func Glance(c *cluster.Client, live *unstructured.Unstructured) readiness.Observation {
	o := readiness.Observation{Live: live, Status: readiness.Of(live)}
	if resource, _ := c.AnyVersion(live.GroupVersionKind()); resource.HasStatus && !manifest.IsBuiltIn(live.GroupVersionKind().GroupKind()) {
		o.ReportWithin = reportWithin
	}
	return o
}

// LookAgainAfter is the pause after a look at pods and events that took so long. Looking must stay a small part of the server's work.
func LookAgainAfter(took time.Duration) time.Duration {
	return min(max(time.Second, 10*took), 10*time.Second)
}

// Gather fills in, for those of the objects that run pods, the evidence that a
// judge needs. What the user may not read is left out.
func Gather(ctx context.Context, c *cluster.Client, observed []readiness.Observation) error {
	byNamespace := map[string][]*readiness.Observation{}
	for i, o := range observed {
		if readiness.RunsPods(o.Live) {
			byNamespace[o.Live.GetNamespace()] = append(byNamespace[o.Live.GetNamespace()], &observed[i])
		}
	}
	return cluster.Each(ctx, slices.Collect(maps.Values(byNamespace)), func(group []*readiness.Observation) error {
		err := findPods(ctx, c, group)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		for _, o := range group {
			o.Hidden = err
			n := readiness.CountsOf(o.Live)
			o.Moving = n.Ready > n.Available || slices.ContainsFunc(o.Pods, readiness.Pod.IsMoving)
		}
		return GatherAround(ctx, c, group...)
	})
}

// GatherAround is Gather for objects of one namespace whose pods are known.
func GatherAround(ctx context.Context, c *cluster.Client, group ...*readiness.Observation) error {
	if !slices.ContainsFunc(group, func(o *readiness.Observation) bool { return !o.Status.Ready }) {
		return nil
	}
	ctx, namespace := cluster.Looking(ctx), group[0].Live.GetNamespace()
	warnings, err := events(ctx, c, namespace, "type=Warning")
	if err != nil {
		return err
	}
	var neighbours []corev1.Pod
	for _, o := range group {
		if o.Warnings = warnings; neighbours == nil && o.OverQuota() {
			if neighbours, err = c.Pods(ctx, namespace, metav1.ListOptions{}); err != nil && !apierrors.IsForbidden(err) {
				return err
			}
		}
		o.Neighbours = neighbours
	}
	return nil
}

func findPods(ctx context.Context, c *cluster.Client, group []*readiness.Observation) error {
	if len(group) > fewWorkloads {
		return gatherPods(ctx, c, group, metav1.ListOptions{})
	}
	return cluster.Each(ctx, group, func(o *readiness.Observation) error {
		return gatherPods(ctx, c, []*readiness.Observation{o}, podSelector(o.Live))
	})
}

// podSelector selects at least the workload's own pods.
func podSelector(live *unstructured.Unstructured) metav1.ListOptions {
	if live.GetKind() == manifest.Pod.Kind {
		return cluster.Named(live.GetName())
	}
	set, _, _ := unstructured.NestedStringMap(live.Object, "spec", "selector", "matchLabels")
	return metav1.ListOptions{LabelSelector: labels.Set(set).String()}
}

// gatherPods gives each of the workloads, which share a namespace, those of the selected pods that it owns.
func gatherPods(ctx context.Context, c *cluster.Client, workloads []*readiness.Observation, selector metav1.ListOptions) error {
	namespace := workloads[0].Live.GetNamespace()
	owners := map[types.UID]*readiness.Observation{}
	for _, o := range workloads {
		owners[o.Live.GetUID()] = o
	}
	var listing errgroup.Group
	if slices.ContainsFunc(workloads, func(o *readiness.Observation) bool { return o.Live.GetKind() == manifest.Deployment.Kind }) {
		listing.Go(func() error { return addReplicaSets(ctx, c, namespace, selector, owners) })
	}
	pods, err := c.Pods(ctx, namespace, selector)
	if err := listing.Wait(); err != nil {
		return err
	}
	for i := range pods {
		pod := &pods[i]
		owner := cmp.Or(owners[controllerUID(pod)], owners[pod.UID])
		if owner == nil {
			continue
		}
		updated := true
		switch owner.Live.GetKind() {
		case manifest.Deployment.Kind:
			updated = controllerUID(pod) == owner.ReplicaSet
		case manifest.StatefulSet.Kind:
			revision, _, _ := unstructured.NestedString(owner.Live.Object, "status", "updateRevision")
			updated = pod.Labels[appsv1.StatefulSetRevisionLabel] == revision
		case manifest.DaemonSet.Kind:
			updated = pod.Labels["pod-template-generation"] == owner.Live.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]
		}
		owner.Pods = append(owner.Pods, readiness.Pod{Pod: pod, Updated: updated})
	}
	return err
}

// addReplicaSets enters each Deployment under the UIDs of its ReplicaSets too, and tells it which is the newest.
func addReplicaSets(ctx context.Context, c *cluster.Client, namespace string, selector metav1.ListOptions, owners map[types.UID]*readiness.Observation) error {
	sets, err := c.ListMetadata(ctx, appsv1.SchemeGroupVersion.WithResource("replicasets"), namespace, selector)
	for i, set := range sets {
		if owner := owners[controllerUID(&sets[i])]; owner != nil {
			if owners[set.UID] = owner; set.Annotations[revisionAnnotation] == owner.Live.GetAnnotations()[revisionAnnotation] {
				owner.ReplicaSet = set.UID
			}
		}
	}
	return err
}

func controllerUID(object metav1.Object) types.UID {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return owner.UID
	}
	return ""
}
