package injection

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/plugin/pkg/admission/serviceaccount"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/admission/policy"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// samePod reports whether the default plugins hand on the pod that they did in the dry run,
// which went without the account and classes that the change has yet to create.
func (c *Cluster) samePod(ctx context.Context, r Request) bool {
	if c.snap == r.Cluster || len(r.Cluster.MutatingBindings)+len(r.Cluster.ValidatingBindings) == 0 {
		return true
	}
	was, denied := admission.Pod(ctx, c.snap, r.Pod)
	is, denies := admission.Pod(ctx, r.Cluster, r.Pod)
	return c.sameAccount(r) && equality.Semantic.DeepEqual(denied, denies) && equality.Semantic.DeepEqual(was.Spec, is.Spec)
}

// sameAccount reports whether the dry run had the pod's ServiceAccount, as that will be.
func (c *Cluster) sameAccount(r Request) bool {
	was, is := accountOf(c.snap, r.Pod), accountOf(r.Cluster, r.Pod)
	return was.Name == is.Name && ptr.Equal(was.AutomountServiceAccountToken, is.AutomountServiceAccountToken) && slices.Equal(was.ImagePullSecrets, is.ImagePullSecrets)
}

// accountOf returns an empty one if the snapshot lacks the pod's.
func accountOf(snap *snapshot.Snapshot, pod *corev1.Pod) *corev1.ServiceAccount {
	for _, a := range snap.ServiceAccounts {
		if a.Namespace == pod.Namespace && a.Name == cmp.Or(pod.Spec.ServiceAccountName, serviceaccount.DefaultServiceAccountName) {
			return a
		}
	}
	return &corev1.ServiceAccount{}
}

// stillHolds reports whether all that shaped a dry run would do the same to a request.
func (c *Cluster) stillHolds(r Request, samePod bool) bool {
	before, now, namespace, request := c.snap, r.Cluster, r.Pod.Namespace, r.of(r.Pod)
	if request.DryRunOn = before; !mutatedAlike(request) || !samePod && len(policy.Mutators(request)) > 0 {
		return false
	}
	if before == now {
		return true
	}
	was, is, hooks := before.NamespaceNamed(namespace), now.NamespaceNamed(namespace), webhooksOn(request)
	sameClasses := alike(before.RuntimeClasses, now.RuntimeClasses, func(class *nodev1.RuntimeClass) (nodev1.RuntimeClass, bool) {
		return nodev1.RuntimeClass{Overhead: class.Overhead, Scheduling: class.Scheduling}, class.Name == ptr.Deref(r.DryRun.Spec.RuntimeClassName, "")
	})
	// A webhook may place a pod by the name of its class.
	unnamed := r.Pod.Spec.RuntimeClassName != nil && r.DryRun.Spec.RuntimeClassName == nil ||
		r.Pod.Spec.PriorityClassName != "" && r.Pod.Spec.PriorityClassName != r.DryRun.Spec.PriorityClassName
	return sameClasses && (!unnamed || len(hooks) == 0) && maps.Equal(snapshot.KeptAnnotations(was.Annotations), snapshot.KeptAnnotations(is.Annotations))
}

// mutatedAlike reports whether the policies go by the same as in a request's dry run,
// and each webhook that may have altered that surely gets the request too.
func mutatedAlike(r policy.Request) bool {
	hooks := surely(webhooksOn(r))
	return policy.MutatedAlike(r) && !slices.ContainsFunc(webhooksOn(r.Rehearsed()), func(h webhook) bool { return h.mutates && !h.in(hooks) })
}

// podsKnowBetter reports whether the workload's own pods went through a mutating webhook that the dry run missed.
func (w *Workload) podsKnowBetter(hooks, called []webhook) bool {
	return w.own != nil && slices.ContainsFunc(hooks, func(h webhook) bool {
		return h.mutates && !h.in(called) && h.in(webhooksFor(w.cluster.snap, w.own.pod)) && w.cluster.hasSeen(h, w.own)
	})
}

// doubtDryRun looks for signs that the webhooks which got the dry run will treat the controller's
// request otherwise. It returns what they would then add to the pod, which is the dry run's by now.
func (w *Workload) doubtDryRun(r Request, hooks, called []webhook, doubts *Doubts) (carried []additions) {
	was, account := accountOf(w.cluster.snap, r.Pod), r.Pod.Spec.ServiceAccountName
	if len(called) > 0 && (account != "" && account != r.DryRun.Spec.ServiceAccountName || was.Name != "" && !w.cluster.sameAccount(r)) {
		doubts.Refuses = "webhook " + called[0].name + " may go by ServiceAccount " + account + ", which the dry run did not have as the change leaves it. Applying that first would settle it"
	}
	if len(names(hooks, true)) == 0 && w.cluster.snap.Known(snapshot.MutatingWebhookConfiguration) {
		return nil
	}
	asRunning := r
	asRunning.Otherwise = false
	_, running := w.byOwnPods(asRunning, hooks, &Doubts{})
	for _, own := range running {
		own.resources = nil
		spec := r.Pod.Spec.DeepCopy()
		if own.addTo(spec, spec); added(spec, &r.Pod.Spec).isEmpty() {
			continue
		}
		doubts.Guess = "its running pods got more from admission than the dry run did, and the outcome depends on whether a webhook goes by the sender"
		if r.Otherwise {
			carried = append(carried, own)
		}
	}
	return carried
}

// relabelledUnseen is the doubt where a namespace's labels change, and what selects by them may not be listed.
func (c *Cluster) relabelledUnseen(r Request) string {
	for _, kind := range []snapshot.Kind{
		snapshot.MutatingWebhookConfiguration, snapshot.MutatingAdmissionPolicyBinding, snapshot.ValidatingAdmissionPolicyBinding,
	} {
		if r.DryRun != nil && c.snap.Gaps[kind].Reason == snapshot.Forbidden && c.snap.Known(snapshot.Namespace) &&
			!maps.Equal(c.snap.NamespaceNamed(r.Pod.Namespace).Labels, r.Cluster.NamespaceNamed(r.Pod.Namespace).Labels) {
			return "the change alters its namespace's labels after the dry run, and there is no right to list " + string(kind) + "s, which may go by them"
		}
	}
	return ""
}

// alike reports whether two lists are the same in the parts that count.
func alike[T, Part any](a, b []T, part func(T) (Part, bool)) bool {
	parts := func(list []T) (found []Part) {
		for _, item := range list {
			if p, counts := part(item); counts {
				found = append(found, p)
			}
		}
		return found
	}
	return equality.Semantic.DeepEqual(parts(a), parts(b))
}

// inject gives the request's pod what admission added in the dry run, and reports whether that
// resized it. The pod's own rules about other pods stay, since the dry run may have had other
// values for its controller's labels.
func (w *Workload) inject(r Request) (resized bool) {
	pod, admitted, own, sameAccount := r.Pod, r.DryRun.DeepCopy(), r.Pod.Spec, w.cluster.sameAccount(r)
	if pod.Spec = admitted.Spec; !w.sameSizing(r.Cluster) {
		RestoreResources(&pod.Spec, &own)
	}
	resized = slices.ContainsFunc(own.Containers, func(written corev1.Container) bool {
		return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			return c.Name == written.Name && !equality.Semantic.DeepDerivative(written.Resources.Requests, c.Resources.Requests)
		})
	})
	pod.Spec.Priority, pod.Spec.PreemptionPolicy = own.Priority, own.PreemptionPolicy
	// The dry run went without those that the change has yet to create.
	pod.Spec.ServiceAccountName = cmp.Or(own.ServiceAccountName, pod.Spec.ServiceAccountName)
	pod.Spec.PriorityClassName = cmp.Or(own.PriorityClassName, pod.Spec.PriorityClassName)
	pod.Spec.RuntimeClassName = cmp.Or(own.RuntimeClassName, pod.Spec.RuntimeClassName)
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, own.Tolerations...)
	// A StatefulSet's pods each have their own claims.
	for i, v := range pod.Spec.Volumes {
		if j := slices.IndexFunc(own.Volumes, func(o corev1.Volume) bool { return o.Name == v.Name && o.PersistentVolumeClaim != nil }); j >= 0 {
			pod.Spec.Volumes[i] = own.Volumes[j]
		}
	}
	if len(own.TopologySpreadConstraints) > 0 {
		pod.Spec.TopologySpreadConstraints = own.TopologySpreadConstraints
	}
	if a := pod.Spec.Affinity; a != nil && own.Affinity != nil {
		a.PodAffinity = cmp.Or(own.Affinity.PodAffinity, a.PodAffinity)
		a.PodAntiAffinity = cmp.Or(own.Affinity.PodAntiAffinity, a.PodAntiAffinity)
	}
	pod.Labels, pod.Annotations = labels.Merge(admitted.Labels, pod.Labels), labels.Merge(pod.Annotations, admitted.Annotations)
	if !sameAccount {
		dropToken(&pod.Spec)
		pod.Spec.ImagePullSecrets = own.ImagePullSecrets
		asSent(r.Cluster, pod)
	}
	return resized
}

// sameSizing reports whether the change leaves the limit ranges and the VerticalPodAutoscaler as they are.
func (w *Workload) sameSizing(now *snapshot.Snapshot) bool {
	before := w.cluster.snap
	return alike(before.LimitRanges, now.LimitRanges, func(r *corev1.LimitRange) (corev1.LimitRangeSpec, bool) { return r.Spec, r.Namespace == w.id.Namespace }) &&
		alike(before.VerticalAutoscalers, now.VerticalAutoscalers, func(v *snapshot.VerticalAutoscaler) (any, bool) { return v.Spec, w.isTargetOf(v) })
}

// RestoreResources undoes what a dry run made of a template's requests and limits.
func RestoreResources(admitted, written *corev1.PodSpec) {
	for _, containers := range [][]corev1.Container{admitted.InitContainers, admitted.Containers} {
		for i := range containers {
			for _, own := range slices.Concat(written.InitContainers, written.Containers) {
				if own.Name == containers[i].Name {
					containers[i].Resources = own.Resources
				}
			}
		}
	}
}

// asSent adds what the ServiceAccount and DefaultTolerationSeconds plugins do. It
// moves no pod, but a policy may look at it.
func asSent(snap *snapshot.Snapshot, pod *corev1.Pod) {
	if len(snap.MutatingBindings)+len(snap.ValidatingBindings) == 0 {
		return
	}
	spec, account := &pod.Spec, accountOf(snap, pod)
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, serviceaccount.DefaultServiceAccountName)
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == key || t.Key == "" }) {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
			})
		}
	}
	if len(spec.ImagePullSecrets) == 0 {
		spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
	}
	if !ptr.Deref(cmp.Or(spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken), true) ||
		slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return isToken(v.Name) }) {
		return
	}
	mount, mounted := corev1.VolumeMount{Name: serviceaccount.ServiceAccountVolumeName + "-x7k2p", ReadOnly: true, MountPath: serviceaccount.DefaultAPITokenMountPath}, false
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i, c := range containers {
			if !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == mount.MountPath }) {
				containers[i].VolumeMounts, mounted = append(c.VolumeMounts, mount), true
			}
		}
	}
	if mounted {
		token := &corev1.ProjectedVolumeSource{}
		// Conversions between a type's own versions cannot fail.
		utilruntime.Must(coreconversion.Convert_core_ProjectedVolumeSource_To_v1_ProjectedVolumeSource(serviceaccount.TokenVolumeSource(), token, nil))
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{Projected: token}})
	}
}

func isToken(volume string) bool {
	return strings.HasPrefix(volume, serviceaccount.ServiceAccountVolumeName+"-")
}

func dropToken(spec *corev1.PodSpec) {
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return isToken(v.Name) })
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i, c := range containers {
			containers[i].VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return isToken(m.Name) })
		}
	}
}
