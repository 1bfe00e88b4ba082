// Package forecast says whether a change will roll out, and if not, what cures
// it. kube-scheduler's own plugins place the pods; admission and the workload
// controllers are modelled round them. It uses no network, and never changes
// the snapshot or the objects that it is given.
package forecast

import (
	"slices"

	"github.com/berth-k8s/berth/internal/manifest"
)

// Verdict is the answer for one workload.
type Verdict string

// The verdicts. Only Wedges refuses a change.
const (
	// Completes means that every simulated run finished.
	Completes Verdict = "completes"
	// Wedges means that no simulated run finished.
	Wedges Verdict = "wedges"
	// MayWedge means that the outcome depends on a tie-break or a race, or on the
	// recovery of something that is broken with or without the change.
	MayWedge Verdict = "may-wedge"
	// NeedsNodes means that an autoscaler has a pool whose new nodes cure it.
	NeedsNodes Verdict = "needs-nodes"
	// Unknown means that the outcome depends on something that berth cannot see.
	Unknown Verdict = "unknown"
)

// Result is the forecast for a whole change.
type Result struct {
	// Workloads has one entry for each workload that the change moves.
	Workloads []Workload
	// Notes say what the forecast as a whole could not check.
	Notes []string
}

// Wedges reports whether any workload certainly wedges.
func (r Result) Wedges() bool {
	return slices.ContainsFunc(r.Workloads, func(w Workload) bool { return w.Verdict == Wedges })
}

// Workload is the forecast for one workload. Its JSON form is part of the
// command line's contract.
type Workload struct {
	Object  string  `json:"object"`
	Verdict Verdict `json:"verdict"`
	// Reason is the whole explanation on one line.
	Reason string `json:"reason"`
	// Remedies were each simulated to completion. It is never nil.
	Remedies []string `json:"remedies"`

	// AlreadyStuck is set if the change leaves it alone, and it gets no further without the change.
	AlreadyStuck bool `json:"alreadyStuck,omitempty"`
	// Replicas is how many pods should run, and Updated how many got there.
	Replicas int `json:"replicas"`
	Updated  int `json:"updated"`
	// Obstacle is what stops the next pod, in a run that did not finish.
	Obstacle *Obstacle `json:"obstacle,omitempty"`
	// Placements say where the new pods went in one of the simulated runs.
	Placements []Placement `json:"placements,omitempty"`
	// Victims are the pods that the scheduler preempts to make room.
	Victims []Victim `json:"victims,omitempty"`
	// Steps has the pod counts after each step of a batched rollout.
	Steps []StepCounts `json:"steps,omitempty"`
	// Notes are caveats that leave the verdict as it is.
	Notes []string `json:"notes,omitempty"`

	// Headline follows the object's name in a report, and Details follow that,
	// a line each. A detail that expands on the one before it is indented.
	Headline string   `json:"-"`
	Details  []string `json:"-"`
	// Fixes are the Remedies as data, in the same order.
	Fixes []Fix `json:"-"`
}

// Obstacle is why a pod cannot run.
type Obstacle struct {
	// Message is the scheduler's or the API server's own wording.
	Message string `json:"message"`
	// Refusals group the nodes by the rule that rejects them. There are none
	// if the pod is refused before it reaches the scheduler.
	Refusals []Refusal `json:"refusals,omitempty"`
	// Position is where the field to blame was written, if that is known.
	Position manifest.Position `json:"position,omitzero"`
}

// Refusal is one rule and the nodes that it rejects.
type Refusal struct {
	// Plugin and Reason are the scheduler's.
	Plugin string `json:"plugin"`
	Reason string `json:"reason"`
	// Summary is the same in berth's words, such as "3 nodes are cordoned".
	Summary string   `json:"summary"`
	Nodes   []string `json:"nodes"`
	// Pods are some of the pods in the way, as namespace/name.
	Pods []string `json:"pods,omitempty"`
	// Field is the path of the rule in the workload, and Position its place.
	Field    string            `json:"field,omitempty"`
	Position manifest.Position `json:"position,omitzero"`
}

// Placement is a node and how many of a workload's new pods it takes.
type Placement struct {
	Node string `json:"node"`
	Pods int    `json:"pods"`
	// Batch counts from 1, and is 0 outside a batched rollout.
	Batch int `json:"batch,omitempty"`
}

// Victim is a pod that is preempted.
type Victim struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// Stranded is set if its replacement finds no node.
	Stranded bool `json:"stranded"`
}

// StepCounts is how many new and old pods run once a step is reached.
type StepCounts struct {
	Step string `json:"step"`
	New  int    `json:"new"`
	Old  int    `json:"old"`
}
