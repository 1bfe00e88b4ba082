package removal

import (
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
)

// loss is data that Kubernetes removes because of a write.
type loss struct {
	what  []string
	field manifest.Path
	// because is the write's part in it, and avoid what else the user can do.
	because, avoid string
	// detour is how an undo avoids it, which detoured says.
	detour   Detour
	detoured string
}

func (w *world) judgeWrites() (map[manifest.ID]Effect, []Refusal) {
	if w.Cause != ByPrune && w.Cause != ByUndo || w.RolledOut {
		return nil, nil
	}
	effects := map[manifest.ID]Effect{}
	for id := range w.keys {
		effects[id] = Effect{Key: true}
	}
	var refusals []Refusal
	for _, write := range w.Writes {
		if write.Live == nil || write.Live == write.After {
			continue
		}
		id := manifest.IDOf(write.After)
		var effect Effect
		switch lost := w.lossOf(write); {
		case len(lost.what) == 0:
			if unmounts(write) {
				effect.Notes = w.abandoned(write.Live)
			}
		case w.DeleteData:
			effect.Along = lost.what
		case w.Cause == ByUndo:
			effect.Instead, effect.Notes = lost.detour, []string{fmt.Sprintf("%s, since going back would delete %s", lost.detoured, phrase.Some(lost.what))}
		default:
			effect.Along = lost.what
			refusals = append(refusals, Refusal{Rule: RuleLosesData, Object: id, Field: lost.field,
				Message: fmt.Sprintf("%s, which deletes %s for good. %s, or pass --delete-data to lose that data", lost.because, phrase.Some(lost.what), lost.avoid)})
		}
		if len(effect.Along)+len(effect.Notes) > 0 {
			effects[id] = effect
		}
	}
	return effects, refusals
}

func (w *world) lossOf(write Write) loss {
	switch live, after := write.Live, write.After; kindOf(live) {
	case manifest.StatefulSet:
		return loss{
			what: w.scaledAway(live, after), field: manifest.PathOf("spec", "replicas"),
			because: "it scales down with whenScaled: Delete", avoid: "Keep its replicas, or set whenScaled: Retain",
			detour: RetainClaims, detoured: "it gets whenScaled: Retain",
		}
	case manifest.CRD:
		return loss{
			what: w.droppedFields(live, after), field: manifest.PathOf("spec", "versions"),
			because: "the new schema lacks fields that are in use", avoid: "Keep the fields, or remove them from those objects first",
			detour: StayAsIs, detoured: "it stays as it is",
		}
	case manifest.PersistentVolume:
		const policy = "persistentVolumeReclaimPolicy"
		if text(live, "status", "phase") == "Released" && text(live, "spec", policy) != "Delete" && text(after, "spec", policy) == "Delete" {
			return loss{
				what: []string{"the volume"}, field: manifest.PathOf("spec", policy),
				because: "it has no claim, and its policy becomes Delete", avoid: "Keep its policy",
				detour: StayAsIs, detoured: "it stays as it is",
			}
		}
	}
	return loss{}
}

// scaledAway names the claims that the controller deletes as a StatefulSet shrinks.
func (w *world) scaledAway(live, after object) []string {
	if retention(after, "whenScaled") != "Delete" || !shrinks(live, after) {
		return nil
	}
	if slices.Contains(w.Unread, manifest.PersistentVolumeClaim) && len(claimTemplates(after)) > 0 {
		return []string{"the claims of the pods that go"}
	}
	var claims []object
	for _, template := range claimTemplates(after) {
		claims = append(claims, filter(w.claims[live.GetNamespace()], func(claim object) bool {
			ordinal, made := ordinalOf(claim, template, live)
			return made && runs(live, ordinal) && !runs(after, ordinal)
		})...)
	}
	return namesOf(claims)
}

func shrinks(live, after object) bool {
	start, end := ordinals(live)
	return kindOf(live) == manifest.StatefulSet && start < end && (!runs(after, start) || !runs(after, end-1))
}

// unmounts reports whether a workload may stop using a claim.
func unmounts(write Write) bool {
	if manifest.PodSpecPath(kindOf(write.Live)) == nil {
		return false
	}
	for _, template := range claimTemplates(write.Live) {
		if shrinks(write.Live, write.After) || templateNamed(write.After, template.GetName()) == nil {
			return true
		}
	}
	return slices.ContainsFunc(claimNames(write.Live), func(name string) bool { return !slices.Contains(claimNames(write.After), name) })
}
