// Package simulate steps models of the workload controllers, round the real
// scheduler and admission, until nothing can move. Each run draws its own
// timing and tie-breaks from a seed. It uses no network, and never changes what
// it is given.
package simulate

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/forecast/cloud"
	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/forecast/scheduler"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// Workload is something whose pods are to run.
type Workload struct {
	ID manifest.ID
	// Object is the defaulted Deployment, StatefulSet, DaemonSet, ReplicaSet,
	// ReplicationController, Job or Pod that the change leaves.
	Object metav1.Object
	// Live is the snapshot's copy, or nil. SameTemplate says that the change
	// leaves its pod template alone.
	Live         metav1.Object
	SameTemplate bool
	// Replace deletes the workload's pods before it starts afresh, or with no Object for good.
	Replace bool
	// Steps is nil unless the rollout is batched.
	Steps batch.Steps
	// Admitted, if not nil, is what a server's dry run made of the template.
	Admitted *corev1.Pod
	// Dependents are the dry runs of its controller's other creates, and Doubts those of the objects that its pods meet.
	Dependents injection.Dependents
	Doubts     injection.Doubts
	// Stage is the index of the stage that applies it, and After holds those of the workloads that must finish first.
	Stage int
	After []int
	// Held says that someone else has paused it, and Otherwise that each guess at admission is taken the other way.
	Held, Otherwise bool
	// Unsticks says that berth deletes a StatefulSet's broken pods.
	Unsticks bool
	// Displaced, in place of Object, holds pods that need a node as they are.
	Displaced []*corev1.Pod

	// neighbour is set for one that is no part of the question, and goes on by itself.
	neighbour bool
}

// Simulation is a cluster and the workloads that move in it.
type Simulation struct {
	// WorkLimit, if not 0, is the Work at which a run gives up.
	WorkLimit int
	// StillRolling names the other workloads' rollouts that were too much to play.
	// MoreRivals says the same of their pending pods, once there has been a run.
	StillRolling []manifest.ID
	MoreRivals   bool

	ctx       context.Context
	snap      *snapshot.Snapshot
	stages    []Stage
	injection *injection.Cluster
	index     *index
	scheduler *scheduler.Scheduler
	ledger    admission.Ledger
	plans     []*plan
	// initial is how far each workload has got before anything moves.
	initial []Progress
	// start is the latest moment that the snapshot knows of.
	start time.Time
	work  int
}

// New prepares a simulation. The snapshot must already hold whatever else the
// change applies. The stages, if any, start with the cluster before the change.
// The caller must Close the result.
func New(ctx context.Context, snap *snapshot.Snapshot, workloads []Workload, stages ...Stage) (*Simulation, error) {
	if len(stages) == 0 {
		stages = []Stage{{Cluster: cloud.Brief(snap)}}
	}
	var quotas [][]*corev1.ResourceQuota
	for _, stage := range stages {
		quotas = append(quotas, stage.Cluster.ResourceQuotas)
	}
	s := &Simulation{
		ctx: ctx, snap: snap, stages: stages, injection: injection.New(stages[0].Cluster), index: newIndex(snap),
		ledger: admission.NewLedger(snap, quotas...), start: latestTime(snap),
	}
	workloads = slices.Concat(workloads, s.neighbours(workloads))
	s.initial = make([]Progress, len(workloads))
	// The default spread constraints read the selector of a pod's controller.
	withOwners := *snap
	withOwners.ReplicaSets, withOwners.StatefulSets = slices.Clip(snap.ReplicaSets), slices.Clip(snap.StatefulSets)
	for _, w := range workloads {
		p := s.newPlan(w)
		p.register(&withOwners)
		s.plans = append(s.plans, p)
	}
	var err error
	if s.scheduler, err = scheduler.New(ctx, &withOwners); err != nil {
		return nil, err
	}

	probe := s.newRun(0)
	probe.probing = true
	for i, p := range s.plans {
		if p.Live != nil {
			s.initial[i] = probe.track(p).progress()
		}
	}
	return s, nil
}

// Close releases the scheduler.
func (s *Simulation) Close() { s.scheduler.Close() }

// Idle reports whether a workload already has just the pods that it should,
// each on a node.
func (s *Simulation) Idle(workload int) bool { return s.initial[workload].Done }

// Doubts returns what the pods that the runs have made for a workload rest on.
func (s *Simulation) Doubts(workload int) injection.Doubts { return s.plans[workload].doubts }

// Work measures the computing done so far, in the scheduler's units.
func (s *Simulation) Work() int { return s.work + s.scheduler.Work() }

// Run plays the change out once. The same seeds in the same order give the
// same runs. The result can be questioned until the next call.
func (s *Simulation) Run(seed int) (*Run, error) {
	s.scheduler.Reset()
	r := s.newRun(seed)
	s.scheduler.DrawZones(r.rng)
	for i, p := range s.plans {
		r.trackers = append(r.trackers, nil)
		if !s.Idle(i) {
			r.trackers[i] = r.track(p)
			r.waiting = append(r.waiting, r.trackers[i])
		}
	}
	r.adoptBystanders()
	return r, r.play()
}

func latestTime(snap *snapshot.Snapshot) time.Time {
	latest := snap.Taken
	if latest.IsZero() {
		latest = time.Unix(1, 0)
		for _, p := range snap.Pods {
			if p.CreationTimestamp.After(latest) {
				latest = p.CreationTimestamp.Time
			}
		}
	}
	return latest
}
