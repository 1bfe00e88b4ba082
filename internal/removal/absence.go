package removal

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
)

// doubtAbsence refuses a prune where the input may lack objects by accident.
func (w *world) doubtAbsence() []Refusal {
	if w.Cause != ByPrune || w.ForcePrune {
		return nil
	}
	var absent []object
	byNamespace := map[string][]object{}
	for i, c := range w.Candidates {
		if action := w.verdicts[i].Action; c.Spared || action != Delete && action != Spare || c.Live.GetDeletionTimestamp() != nil {
			continue
		}
		absent = append(absent, c.Live)
		if namespace := c.Live.GetNamespace(); namespace != "" && w.verdicts[i].Action == Delete {
			byNamespace[namespace] = append(byNamespace[namespace], c.Live)
		}
	}
	if len(absent) == 0 {
		return nil
	}
	var refusals []Refusal
	for _, file := range w.Doubts {
		refusals = append(refusals, EmptiedSource(file, phrase.Some(namesOf(absent))))
	}
	for id := range w.written {
		delete(byNamespace, id.Namespace)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		refusals = append(refusals, Refusal{
			Rule: RuleLeavesNamespace, Object: manifest.ID{Kind: manifest.Namespace.Kind, Name: namespace},
			Message: fmt.Sprintf("the input has nothing in this namespace, so all that the release has there would be deleted: %s. "+
				"If these are two environments, give each its own release, with -n or -r. --force-prune deletes them", phrase.Some(namesOf(byNamespace[namespace]))),
		})
	}
	return refusals
}

// EmptiedSource refuses to believe that something is absent, since a doubtful file may have held it.
func EmptiedSource(file manifest.SourceFile, absent string) Refusal {
	return Refusal{Rule: RuleEmptiedSource, File: file.Path, Message: fmt.Sprintf(
		"this %s, and the input lacks %s, which it may have held. Restore it; or, to prune, remove it or pass --force-prune", file.Holds.Phrase(), absent)}
}
