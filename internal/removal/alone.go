package removal

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
)

// KeepPolicy names the annotation that protects the object, if one does.
func KeepPolicy(u *unstructured.Unstructured) string {
	annotations := u.GetAnnotations()
	switch {
	case strings.EqualFold(strings.TrimSpace(annotations[manifest.KeepAnnotation]), "true"):
		return "it is annotated " + manifest.KeepAnnotation
	case strings.EqualFold(strings.TrimSpace(annotations["helm.sh/resource-policy"]), "keep"):
		return "it is annotated helm.sh/resource-policy: keep"
	}
	return ""
}

// judgeAlone gives the verdict that holds whatever becomes of the other candidates.
func (w *world) judgeAlone(c Candidate) Verdict {
	if c.Disowned != "" {
		return Verdict{Action: Leave, Reason: c.Disowned}
	}
	id, allowed := manifest.IDOf(c.Live), Verdict{Action: Delete, target: c.Live}
	// An undo takes back only what berth made. So does any other run, until the
	// user has had the object in a release that worked.
	onlyIfMade := w.Cause == ByUndo && !c.Spared || !c.Proven
	switch {
	case c.Live.GetDeletionTimestamp() != nil:
		return allowed
	case w.Cause == ByReplacement && KeepPolicy(c.Live) != "" && KeepPolicy(c.Successor) != "":
		return Verdict{Action: Spare, Reason: KeepPolicy(c.Live)}
	case w.Cause == ByReplacement && id.GroupKind() == manifest.StatefulSet:
		allowed.Succession = w.succession(c.Live, c.Successor)
		return allowed
	case w.Cause == ByHook && id.GroupKind() == manifest.CRD:
		return Verdict{Action: Spare, Reason: "no hook's policy deletes a CRD"}
	case w.Cause == ByReplacement || w.Cause == ByHook:
	case w.hooks[id]:
		return Verdict{Action: Leave, Reason: "it is a hook from now on, which its delete policy may remove or make again"}
	case c.Origin == Adopted && onlyIfMade && c.Found != nil:
		return Verdict{Action: PutBack, Reason: "it was there before berth adopted it, and is put back as it was found"}
	case c.Origin == Adopted && onlyIfMade:
		return Verdict{Action: Release, Reason: "it was there before berth adopted it. What it held then is no longer stored, so it stays as it is"}
	case KeepPolicy(c.Live) != "":
		return Verdict{Action: Release, Reason: KeepPolicy(c.Live)}
	case c.Origin == Unknown && onlyIfMade:
		return Verdict{Action: Release, Reason: "the record does not say whether it was there before berth, so it leaves the release and stays as it is"}
	}
	if id.GroupKind() == manifest.Namespace && id.Name == w.Home && w.Cause != ByDelete {
		return Verdict{Action: Spare, Reason: "the release's record is in it"}
	}
	if reason := w.holdsData(c.Live); reason != "" && !w.DeleteData {
		return Verdict{Action: Spare, Reason: reason, Data: true}
	}
	if c.Key && !w.DeleteData {
		return Verdict{Action: Spare, Reason: "it may hold the only key to data that was kept", Data: true, Key: true}
	}
	return allowed
}

// keepContainers keeps a Namespace or CRD whose deletion would take with it an
// object of the release that is to stay. It reports whether it kept any.
func (w *world) keepContainers() (kept bool) {
	for i, c := range w.Candidates {
		holds := holdsFunc(c.Live)
		if holds == nil || !w.undecided(i) || w.Cause == ByReplacement {
			continue
		}
		var staying []string
		for id := range w.written {
			if holds(id) {
				staying = append(staying, id.String())
			}
		}
		for id, j := range w.candidate {
			if holds(id) && w.verdicts[j].Action != Delete {
				staying = append(staying, id.String())
			}
		}
		if len(staying) > 0 {
			w.verdicts[i], kept = Verdict{Action: Spare, Reason: slices.Min(staying) + " would go with it"}, true
		}
	}
	return kept
}

// undecided reports whether a candidate is to be deleted, and could still be kept.
func (w *world) undecided(i int) bool {
	return w.verdicts[i].Action == Delete && w.Candidates[i].Live.GetDeletionTimestamp() == nil
}

// describe adds to a deletion all that comes with it.
func (w *world) describe(c Candidate, v Verdict) Verdict {
	switch kind := kindOf(c.Live); {
	case v.Succession != nil:
		v.Propagation, v.Notes = metav1.DeletePropagationOrphan, v.Succession.notes
		return v
	// Whoever waits for its name, in this run or after a kill, then waits for its pods too.
	case (w.Cause == ByReplacement || w.Cause == ByHook) && kind != manifest.Pod && manifest.PodSpecPath(kind) != nil:
		v.Propagation = metav1.DeletePropagationForeground
	default:
		v.Propagation = metav1.DeletePropagationBackground
	}
	taken, own := w.dependents(c.Live)
	v.Along = census(slices.Concat(filter(taken, w.worthNaming), filter(w.contents(c.Live), func(o object) bool { return o.GetKind() != "Event" })))
	if holdsFunc(c.Live) != nil {
		for _, kind := range w.Unread {
			v.Along = append(v.Along, kind.Kind+" objects, which could not be listed")
		}
	}
	if volume := text(c.Live, "spec", "volumeName"); kindOf(c.Live) == manifest.PersistentVolumeClaim && volume != "" {
		v.Along = append(v.Along, "PersistentVolume/"+volume+", unless its reclaim policy is Retain")
	}
	if kindOf(c.Live) == manifest.StatefulSet && retention(c.Live, "whenDeleted") == "Delete" {
		v.Along = census(slices.Concat(filter(taken, w.worthNaming), w.mounts(c.Live)))
	}
	for _, d := range own {
		if !w.goes(d.Object) {
			v.Detach = append(v.Detach, d)
			v.Notes = append(v.Notes, nameOf(d.Object)+" stays, and is no longer owned by "+nameOf(d.Owner))
		}
	}
	if kindOf(c.Live) == manifest.Job && isActive(c.Live) && w.Cause != ByHook {
		v.Notes = append(v.Notes, "it has not finished, and its pods are stopped")
	}
	switch {
	case w.Cause == ByReplacement && slices.Contains([]string{"Deployment", "DaemonSet", "ReplicaSet"}, c.Live.GetKind()):
		v.Notes = append(v.Notes, "all its pods stop at once, whatever its strategy and budgets say")
	case w.Cause == ByReplacement && kindOf(c.Live) == manifest.Service && text(c.Live, "spec", "type") == "LoadBalancer":
		v.Notes = append(v.Notes, "its load balancer goes with it, and the new one may get another address")
	case w.Cause == ByReplacement:
		v.Along = append(v.Along, keysLost(c.Live, c.Successor)...)
	case w.Cause != ByHook:
		v.Notes = append(v.Notes, w.abandoned(append(taken, c.Live)...)...)
		if v.Last = w.isOwnRight(c.Live); v.Last {
			v.Notes = append(v.Notes, "this run acts under it, so it goes last")
		}
	}
	return v
}

// keysLost names the keys of a Secret or ConfigMap that its successor lacks.
func keysLost(live, successor object) []string {
	keys := func(o object) sets.Set[string] {
		all := sets.New[string]()
		for _, field := range []string{"data", "binaryData", "stringData"} {
			values, _ := o.Object[field].(map[string]any)
			all = all.Union(sets.KeySet(values))
		}
		return all
	}
	if lost := sets.List(keys(live).Difference(keys(successor))); len(lost) > 0 {
		return []string{"its keys " + strings.Join(lost, ", ")}
	}
	return nil
}

// worthNaming leaves out what every workload and Service is known to take with it.
func (w *world) worthNaming(dependent object) bool {
	switch dependent.GetKind() {
	case "Pod", "ReplicaSet", "ControllerRevision", "EndpointSlice":
		return w.top(dependent) == dependent
	}
	return true
}

// census names objects, a line a kind. Claims are all named.
func census(objects []object) []string {
	byKind := map[string][]object{}
	for _, o := range objects {
		byKind[o.GetKind()] = append(byKind[o.GetKind()], o)
	}
	var lines []string
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		if names := namesOf(byKind[kind]); kind == manifest.PersistentVolumeClaim.Kind {
			lines = append(lines, names...)
		} else {
			lines = append(lines, phrase.Some(names))
		}
	}
	return lines
}
