package forecast

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/forecast/injection"
	"github.com/berth-k8s/berth/internal/manifest"
)

// Change is what is about to be done to the cluster.
type Change struct {
	// Apply holds all the release's objects, changed or not, with their
	// namespaces resolved.
	Apply []*manifest.Object
	// Earlier are the changes that are made first, in order. Each has finished and
	// been pruned before the next begins. They get no verdicts.
	Earlier []Change
	// Delete names the objects that go once everything in Apply is ready.
	Delete []manifest.ID
	// Replace names the objects in Apply that are deleted and made afresh.
	Replace []manifest.ID
	// NodeLabels maps a node's name to its whole label set after the change.
	NodeLabels map[string]map[string]string
	// Steps, if not empty, stands in for every workload's steps annotation.
	Steps string
	// Batched, if not nil, settles which workloads go in batches, and by which
	// steps. Steps and the annotations are then not read.
	Batched map[manifest.ID]batch.Steps
	// WithoutNodes, if not nil, selects nodes that are lost before the change.
	WithoutNodes labels.Selector
	// Admitted holds, by workload, the pod that a server's dry run made of its
	// template, with whatever webhooks injected.
	Admitted map[manifest.ID]*corev1.Pod
	// Dependents holds, by workload, the dry runs of its ReplicaSet and claims.
	Dependents map[manifest.ID]injection.Dependents
	// Denied holds, by workload, the message with which admission that berth cannot
	// run refused that dry run, and Refused holds the other refusals.
	Denied  map[manifest.ID]string
	Refused map[manifest.ID]Refusal
	// PausedUnasked names the Deployments in Apply that are paused although their manifests do not ask for it.
	PausedUnasked []manifest.ID
	// NoWait says that the post hooks do not wait for the workloads.
	NoWait bool
	// Unsticks says that berth waits, and so deletes the pods that keep a StatefulSet on a broken revision.
	Unsticks bool
	// Attempt decides whether a workload that is already stuck counts as a wedge.
	Attempt Attempt
	// Excused names the workloads that a resumed revision found already stuck when it began.
	Excused []string

	// pending holds pods of the snapshot's that are asked about as they are.
	pending []*corev1.Pod
}

// Refusal is the server's, of a pod's dry run.
type Refusal struct {
	Pod     *corev1.Pod
	Message string
	// Policy is set for Pod Security and admission policies, and Passing for what may mend itself, as a full quota may.
	Policy, Passing bool
}

// Attempt says how a change stands to the one before it.
type Attempt int

// The attempts.
const (
	// Unrecorded is for want of a release's record. The change is taken to be
	// Fresh if it alters some workload, and Resumed if it alters none.
	Unrecorded Attempt = iota
	// Fresh answers only for what it alters or gets stuck.
	Fresh
	// Resumed carries on an unfinished revision, and answers for all of it.
	Resumed
)

// Options adjust a forecast. The zero value is the default.
type Options struct {
	Autoscaler Autoscaler
	// VerdictsOnly skips the search for remedies, an autoscaler's nodes among them.
	VerdictsOnly bool
}

// Autoscaler says whether the cluster adds nodes by itself.
type Autoscaler string

// The settings. The empty one is AutoscalerDetect.
const (
	// AutoscalerDetect goes by what autoscalers leave in a cluster.
	AutoscalerDetect Autoscaler = "auto"
	// AutoscalerOn takes every pool of nodes to be able to grow.
	AutoscalerOn Autoscaler = "on"
	// AutoscalerOff takes the nodes to be all that there will be.
	AutoscalerOff Autoscaler = "off"
)

// ParseAutoscaler reads a setting as a user writes it.
func ParseAutoscaler(text string) (Autoscaler, error) {
	switch a := Autoscaler(text); a {
	case AutoscalerDetect, AutoscalerOn, AutoscalerOff:
		return a, nil
	}
	return "", fmt.Errorf("%q is not auto, on or off", text)
}
