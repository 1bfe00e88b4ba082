package injection

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// maxWitnesses bounds the workloads that are looked at for one webhook.
const maxWitnesses = 50

// Cluster is the one before the change, whose pods show what its webhooks do.
// It is not safe for concurrent use.
type Cluster struct {
	snap *snapshot.Snapshot
	// sources hold pods' templates, by namespace, kind and the name that a pod knows them by.
	sources   map[[3]string]metav1.Object
	witnesses map[string]*witness
}

// witness is a running pod beside the template that it was made from.
type witness struct {
	pod       *corev1.Pod
	template  *corev1.PodTemplateSpec
	additions additions
}

// New indexes a snapshot.
func New(snap *snapshot.Snapshot) *Cluster {
	c := &Cluster{snap: snap, sources: map[[3]string]metav1.Object{}, witnesses: map[string]*witness{}}
	for _, rs := range snap.ReplicaSets {
		c.sources[[3]string{rs.Namespace, "ReplicaSet", rs.Name}] = rs
	}
	for _, job := range snap.Jobs {
		c.sources[[3]string{job.Namespace, "Job", job.Name}] = job
	}
	for _, r := range snap.ControllerRevisions {
		c.sources[[3]string{r.Namespace, "", cmp.Or(r.Labels[appsv1.ControllerRevisionHashLabelKey], r.Name)}] = r
	}
	return c
}

// knowsMutators reports whether the snapshot is surely a whole cluster's, with all that alters pods.
func (c *Cluster) knowsMutators() bool {
	return !c.snap.Taken.IsZero() && c.snap.Known(snapshot.MutatingWebhookConfiguration) &&
		c.snap.Known(snapshot.MutatingAdmissionPolicy) && !slices.ContainsFunc(c.snap.MutatingPolicies, func(p *snapshot.MutatingPolicy) bool { return p.Spec.ParamKind != nil })
}

// sourceOf returns the ReplicaSet, Job or revision that a pod was made from, or nil.
func (c *Cluster) sourceOf(pod *corev1.Pod) metav1.Object {
	if hash := pod.Labels[appsv1.ControllerRevisionHashLabelKey]; hash != "" {
		return c.sources[[3]string{pod.Namespace, "", hash}]
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return c.sources[[3]string{pod.Namespace, owner.Kind, owner.Name}]
	}
	return nil
}

// youngest returns a workload's newest pod as a witness.
func (c *Cluster) youngest(ctx context.Context, live *corev1.PodTemplateSpec, pods []*corev1.Pod) *witness {
	pod := slices.MaxFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if template := snapshot.TemplateOf(c.sourceOf(pod)); template != nil {
		return c.newWitness(ctx, pod, template)
	}
	if live == nil {
		return nil
	}
	// A dump may lack the pod's own template. A container that all the pods have is then a sidecar.
	w := &witness{pod: pod, template: live}
	written := func(name string) bool {
		return hasContainer(&live.Spec, name) || slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return !hasContainer(&p.Spec, name) })
	}
	w.additions.containers, w.additions.initContainers = except(pod.Spec.Containers, written), except(pod.Spec.InitContainers, written)
	return w
}

func (c *Cluster) newWitness(ctx context.Context, pod *corev1.Pod, template *corev1.PodTemplateSpec) *witness {
	// Whether it would be refused is beside the point.
	plain, _ := admission.Pod(ctx, c.snap, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: template.Spec})
	w := &witness{pod: pod, template: template, additions: added(&pod.Spec, &plain.Spec)}
	// With no webhook, requests that differ come from a limit range of the past, or a resize by hand.
	if len(names(webhooksFor(c.snap, pod), true)) > 0 || !c.snap.Known(snapshot.MutatingWebhookConfiguration) || !c.snap.Known(snapshot.MutatingAdmissionPolicy) {
		w.additions.resources = resized(&pod.Spec, &plain.Spec, &template.Spec)
	}
	return w
}

// hasSeen reports whether a webhook that matches a pod now did so when the pod was made.
func (c *Cluster) hasSeen(h webhook, w *witness) bool {
	born := w.pod.CreationTimestamp.Time
	injected := h.mutates && len(w.additions.containers)+len(w.additions.initContainers) > 0
	labelled := snapshot.ManagersOf(c.snap.NamespaceNamed(w.pod.Namespace)).Changed
	// Times are in whole seconds, so a pod of the same second may have come first.
	later := born.After(h.created) || born.Equal(h.created) && (injected || born.IsZero())
	return later && (!h.optIn || injected || !labelled.IsZero() && born.After(labelled))
}

// witnessOf returns the pod to which a webhook seems to have added the most, of
// those with the same switches, or nil if it has seen none.
func (c *Cluster) witnessOf(ctx context.Context, h webhook, with map[string]string) *witness {
	key := fmt.Sprint(h.configuration, " ", h.name, with)
	best, known := c.witnesses[key]
	if known {
		return best
	}
	tried, found := map[metav1.Object]bool{nil: true}, 0
	for _, pod := range c.snap.Pods {
		source := c.sourceOf(pod)
		if tried[source] {
			continue
		}
		tried[source] = true
		if !h.in(webhooksFor(c.snap, pod)) || !maps.Equal(with, switches(c.snap, pod)) || snapshot.TemplateOf(source) == nil {
			continue
		}
		w := c.newWitness(ctx, pod, snapshot.TemplateOf(source))
		// Another workload's requests say nothing of this one's.
		if w.additions.resources = nil; !c.hasSeen(h, w) {
			continue
		}
		if best == nil || best.additions.isEmpty() || weight(w.additions) > weight(best.additions) {
			best = w
		}
		if found++; found == maxWitnesses {
			break
		}
	}
	c.witnesses[key] = best
	return best
}

func weight(a additions) int64 {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: a.containers, InitContainers: a.initContainers}}
	requests := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})
	return requests.Cpu().MilliValue()
}
