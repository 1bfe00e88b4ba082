package removal

import (
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
)

// holdsData says what would be lost with an object, if anything would.
func (w *world) holdsData(o object) string {
	switch kindOf(o) {
	case manifest.Namespace:
		return "deleting a Namespace deletes everything in it"
	case manifest.CRD:
		return "deleting a CRD deletes every object of its kind"
	case manifest.PersistentVolumeClaim, manifest.PersistentVolume:
		return "it holds data"
	}
	taken, _ := w.dependents(o)
	owned := filter(taken, func(dependent object) bool {
		// A pod's own claims are scratch space, which goes with every restart.
		owner := metav1.GetControllerOfNoCopy(dependent)
		scratch := owner != nil && owner.Kind == manifest.Pod.Kind
		return kindOf(dependent) == manifest.PersistentVolumeClaim && !scratch || kindOf(dependent) == manifest.PersistentVolume
	})
	if len(owned) > 0 {
		return "it owns " + phrase.Some(namesOf(owned))
	}
	// The controller gives claims their owner only some time after the policy is set.
	if len(claimTemplates(o)) > 0 && retention(o, "whenDeleted") == "Delete" {
		return "its retention policy deletes its claims with it"
	}
	return ""
}

// abandoned names the claims that stay, and that nothing but these workloads has mounted.
// The verdicts must be final.
func (w *world) abandoned(workloads ...object) []string {
	var claims []object
	for _, workload := range workloads {
		// A claim that is itself a candidate has a line of its own.
		claims = append(claims, filter(w.claimsOf(workload, true), func(claim object) bool {
			_, judged := w.candidate[manifest.IDOf(claim)]
			return !judged && !w.goes(claim)
		})...)
	}
	if len(claims) == 0 {
		return nil
	}
	if w.mounted == nil {
		w.mounted = map[object]bool{}
		for _, o := range w.staying() {
			// A StatefulSet's pods go as it shrinks, whatever its strategy.
			if owner := metav1.GetControllerOfNoCopy(o); owner != nil && owner.Kind == manifest.StatefulSet.Kind {
				continue
			}
			for _, claim := range w.mounts(o) {
				w.mounted[claim] = true
			}
		}
	}
	var notes []string
	for _, name := range namesOf(filter(claims, func(claim object) bool { return !w.mounted[claim] })) {
		notes = append(notes, name+" keeps its data, and nothing will mount it any more")
	}
	return notes
}

// mounts returns the live claims that a workload's pods use.
func (w *world) mounts(workload object) []object { return w.claimsOf(workload, false) }

// claimsOf is mounts, and if idle is set also the claims of the pods that a StatefulSet has been scaled down by.
func (w *world) claimsOf(workload object, idle bool) []object {
	if len(w.claims[workload.GetNamespace()]) == 0 {
		return nil
	}
	var claims []object
	for _, name := range claimNames(workload) {
		if claim := w.byID[manifest.ID{Kind: manifest.PersistentVolumeClaim.Kind, Namespace: workload.GetNamespace(), Name: name}]; claim != nil {
			claims = append(claims, claim)
		}
	}
	for _, template := range claimTemplates(workload) {
		claims = append(claims, filter(w.claims[workload.GetNamespace()], func(claim object) bool {
			ordinal, made := ordinalOf(claim, template, workload)
			return made && (idle || runs(workload, ordinal))
		})...)
	}
	return claims
}

// claimNames returns the claims that a pod spec names.
func claimNames(workload object) []string {
	var names []string
	for _, ref := range manifest.References(workload) {
		if ref.Target.GroupKind() == manifest.PersistentVolumeClaim {
			names = append(names, ref.Target.Name)
		}
	}
	return names
}

func claimTemplates(o object) []object {
	if kindOf(o) != manifest.StatefulSet {
		return nil
	}
	return entries(o.Object, "spec", "volumeClaimTemplates")
}

func retention(set object, when string) string {
	return text(set, "spec", "persistentVolumeClaimRetentionPolicy", when)
}

// ordinalOf inverts getPersistentVolumeClaimName in the StatefulSet controller.
func ordinalOf(claim, template, set object) (ordinal int64, made bool) {
	suffix, made := strings.CutPrefix(claim.GetName(), template.GetName()+"-"+set.GetName()+"-")
	ordinal, err := strconv.ParseInt(suffix, 10, 32)
	return ordinal, made && err == nil
}

// ordinals returns the half-open range of a StatefulSet's pods.
func ordinals(set object) (start, end int64) {
	start, _, _ = unstructured.NestedInt64(set.Object, "spec", "ordinals", "start")
	replicas, given, _ := unstructured.NestedInt64(set.Object, "spec", "replicas")
	if !given {
		replicas = 1
	}
	return start, start + replicas
}

func runs(set object, ordinal int64) bool {
	start, end := ordinals(set)
	return start <= ordinal && ordinal < end
}
