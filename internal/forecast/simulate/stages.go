package simulate

import (
	"slices"

	"github.com/berth-k8s/berth/internal/snapshot"
)

// Stage is a time during a change for which admission stays the same.
type Stage struct {
	// Cluster is what admission looks at.
	Cluster *snapshot.Snapshot
	// After holds the indexes of the workloads that must finish before it begins.
	After []int
	// Lags says that it may begin at once, or only after the earlier workloads have made all their pods.
	Lags bool
}

// openGates applies the stages and workloads whose turn has come, and reports
// whether that may set anything moving. What a slow run holds back goes at rest.
func (r *Run) openGates(atRest bool) bool {
	stage, waiting := r.stage, len(r.waiting)
	for r.stage+1 < len(r.sim.stages) {
		next := r.sim.stages[r.stage+1]
		if r.unfinished(next.After) != nil || next.Lags && r.slow && (!atRest || r.stage > stage) {
			break
		}
		r.stage, r.ledger = r.stage+1, r.ledger.Next()
		r.retryRefused()
	}
	if !r.released && (!r.slow && len(r.sim.index.finite) <= maxEarlyEnds || atRest && r.stage == stage) {
		r.releaseNeighbours()
		atRest = false
	}
	r.waiting = slices.DeleteFunc(r.waiting, func(t *tracker) bool { return t.tryStart() })
	return !atRest || r.stage > stage || len(r.waiting) < waiting || len(r.lines[stopping]) > 0
}

// unfinished returns one of the workloads that has not finished, or nil.
func (r *Run) unfinished(workloads []int) *tracker {
	for _, i := range workloads {
		if t := r.trackers[i]; t != nil && (!t.started || !t.progress().Done) {
			return t
		}
	}
	return nil
}

func (r *Run) retryRefused() {
	r.wake(r.refused...)
	r.refused, r.freed = nil, false
}
