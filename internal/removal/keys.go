package removal

import (
	"slices"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
)

// keepKeys keeps the generated Secrets that a workload has used, while its data
// stays. It reports whether it kept any.
func (w *world) keepKeys() (kept bool) {
	if w.Cause == ByReplacement || w.Cause == ByHook || len(w.Candidates) == 0 {
		return false
	}
	for _, workload := range w.all {
		_, written := w.written[manifest.IDOf(workload)]
		goes := !written && len(w.takenBy[workload.GetUID()]) > 0 && w.goes(workload)
		if !goes && !written {
			continue
		}
		data := w.dataLeftBy(workload)
		if len(data) == 0 {
			continue
		}
		for _, ref := range manifest.References(workload) {
			switch i, judged := w.candidate[ref.Target]; {
			case ref.Use == manifest.ForPull:
			case !judged:
				if goes && w.written[ref.Target].Generated {
					w.keys[ref.Target] = true
				}
			// A workload that stays may get a Secret of a new name with each change, so it takes more than a doubt.
			case w.DeleteData, !w.Candidates[i].Random && (!goes || !w.Candidates[i].Generated):
			case w.undecided(i):
				w.verdicts[i], kept = Verdict{Action: Spare, Reason: "it may hold the only key to " + phrase.Some(data), Data: true, Key: true}, true
			case w.verdicts[i].Action == Spare:
				w.verdicts[i].Key = true
			}
		}
	}
	return kept
}

// dataLeftBy names the claims of a workload that stay.
func (w *world) dataLeftBy(workload object) []string {
	if slices.Contains(w.Unread, manifest.PersistentVolumeClaim) && len(claimTemplates(workload))+len(claimNames(workload)) > 0 {
		return []string{"the claims of " + nameOf(workload)}
	}
	return namesOf(filter(w.claimsOf(workload, true), func(claim object) bool { return !w.goes(claim) }))
}
