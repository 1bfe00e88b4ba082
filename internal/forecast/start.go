package forecast

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/order"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// rootCA is the ConfigMap that a controller gives every namespace.
const rootCA = "kube-root-ca.crt"

// checkStart revises the verdict of a workload by what its pods need, other than a
// node, in order to be created and to start.
func (f *forecaster) checkStart(s *subject, w *Workload) {
	workload := f.base.workloads[s.index]
	template := simulate.TemplateOf(workload.Object)
	if hooks := f.snap.MutatesPods(s.id.Namespace, template.Labels); len(hooks) > 0 && workload.Admitted == nil {
		w.Notes = append(w.Notes, fmt.Sprintf("Webhook %s may alter its pods. With no dry run, only what its pods have now beyond their template is counted.", some(hooks)))
	}
	for _, kind := range []snapshot.Kind{snapshot.ResourceQuota, snapshot.LimitRange, snapshot.ReplicaSet} {
		if f.snap.Gaps[kind].Reason == snapshot.Forbidden && !f.snap.KnownIn(kind, s.id.Namespace) {
			w.giveUp(fmt.Sprintf("its pods would find nodes, but there is no right to list %ss", kind))
		}
	}
	if message := f.change.Denied[s.id]; message != "" {
		w.giveUp("the server refused a dry run of its pod, and may well refuse its controller too")
		if f.present {
			w.Verdict, w.Headline = Wedges, "is stuck: the API server refuses its pods."
		}
		w.Details, w.Obstacle = append(w.Details, message), &Obstacle{Message: message}
	}
	cut := s.object.Annotation(snapshot.DigestAnnotation) != ""
	for _, ref := range references(s.id.Namespace, &template.Spec, cut) {
		if f.checkReference(s, w, ref); w.Verdict == Wedges {
			return
		}
	}
}

func (f *forecaster) checkReference(s *subject, w *Workload, ref reference) {
	at := s.locate(ref.path)
	if slices.Contains(f.change.Delete, ref.id) && w.Verdict == Completes {
		w.Verdict, w.Headline = MayWedge, "may wedge later: its pods need "+ref.id.String()+", which this change deletes"+where(at)+"."
		w.Details = append(w.Details, "The rollout itself completes, since deletions come last. No pod made after that would start.")
	}
	if f.comesTooLate(s, ref) {
		f.cannotStart(s, w, ref, fmt.Sprintf("%s is not in the cluster, and is applied only once this has finished%s", ref.id, where(at)))
		return
	}
	var names []*metav1.PartialObjectMetadata
	switch ref.id.GroupKind() {
	case manifest.ConfigMap:
		names = f.snap.ConfigMaps
	case manifest.Secret:
		names = f.snap.Secrets
	default:
		// The simulation has met the other kinds.
		return
	}
	if ref.id.Name == rootCA ||
		slices.ContainsFunc(names, func(o *metav1.PartialObjectMetadata) bool {
			return o.Name == ref.id.Name && o.Namespace == ref.id.Namespace
		}) ||
		slices.ContainsFunc(f.change.Apply, func(o *manifest.Object) bool { return o.GetName() == ref.id.Name && o.ID() == ref.id }) {
		return
	}

	missing := fmt.Sprintf("%s is in neither the input nor the cluster%s", ref.id, where(at))
	switch maker := f.maker(s, ref.id); {
	case !f.snap.KnownIn(snapshot.Kind(ref.id.Kind), ref.id.Namespace):
		if note := fmt.Sprintf("Its pods need %s, which is not in the input and could not be looked up.", ref.id); !slices.Contains(w.Notes, note) {
			w.Notes = append(w.Notes, note)
		}
	case ref.unmounted:
		w.Notes = append(w.Notes, missing+". No container mounts it, so the pods start all the same.")
	case maker != "":
		w.giveUp(missing + ", though " + maker + " may create it")
	default:
		f.cannotStart(s, w, ref, missing)
	}
}

func (f *forecaster) cannotStart(s *subject, w *Workload, ref reference, why string) {
	w.Updated, w.Placements, w.Steps = 0, nil, nil
	w.Verdict, w.Headline = Wedges, f.stuckAt(s, "would wedge", &simulate.Outcome{Progress: simulate.Progress{Replicas: w.Replicas}})+"."
	w.Details = []string{"Its pods cannot start: " + why + "."}
	w.Obstacle = &Obstacle{Message: fmt.Sprintf("%s %q not found", strings.ToLower(ref.id.Kind), ref.id.Name), Position: s.locate(ref.path)}
}

// comesTooLate reports whether the change creates something that a workload needs
// only after it has waited for that workload, as it does for a pre-install hook.
func (f *forecaster) comesTooLate(s *subject, ref reference) bool {
	kind := snapshot.Kind(ref.id.Kind)
	holds := func(stage order.Stage) bool {
		return slices.ContainsFunc(stage.Objects, func(o *manifest.Object) bool { return o.ID() == ref.id })
	}
	if ref.unmounted || ref.id.GroupKind() == serviceAccountKind && ref.id.Name == "default" ||
		!f.keepsItsPlace(s.object) || !slices.ContainsFunc(s.awaiting, holds) || !f.snap.KnownIn(kind, ref.id.Namespace) {
		return false
	}
	return !slices.ContainsFunc(f.snap.Objects(kind), func(o snapshot.Object) bool {
		return o.GetName() == ref.id.Name && o.GetNamespace() == ref.id.Namespace
	})
}

// keepsItsPlace is false for a hook that may run later than its stage, or, with
// no record to tell an install from an upgrade, not at all.
func (f *forecaster) keepsItsPlace(o *manifest.Object) bool {
	on := func(event string) bool { return strings.Contains(o.Annotation(manifest.HookAnnotation), event) }
	return !o.IsHook() || !on("post-") && (f.change.Attempt != Unrecorded || on("pre-install") && on("pre-upgrade"))
}
