package forecast

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller/daemon"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"github.com/berth-k8s/berth/internal/forecast/overlay"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/order"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// maxPods bounds one workload's pods, so that a slip in its replicas is no hang.
const maxPods = 10_000

// scenario is a change made ready to simulate.
type scenario struct {
	// snap is the cluster with everything but the workloads applied.
	snap      *snapshot.Snapshot
	subjects  []*subject
	workloads []simulate.Workload
	notes     []string
	// fix is the remedy that is being tried, if any.
	fix result.Fix

	// bounds holds, by workload, those of the autoscalers that are applied, and doubts those of the new objects.
	bounds map[manifest.ID]overlay.Bounds
	doubts overlay.Doubts
	// stages are those of admission, and awaited the workloads that finish before whatever is added next.
	stages  []simulate.Stage
	awaited []int
	// guess is one that was made of the cluster's objects, and otherwise says that each is taken the other way.
	guess     string
	otherwise bool
}

// subject is something that gets a verdict.
type subject struct {
	id manifest.ID
	// object is its manifest, or nil if it is no part of the change.
	object *manifest.Object
	// spec is that of its pods.
	spec *corev1.PodSpec
	// index is its place among the scenario's workloads, or -1 if it cannot be
	// simulated, for the reason in unknown.
	index   int
	unknown string
	// changed says that it is reported even if no pod of it moves, and silent
	// that it never is.
	changed, silent bool
	// displaced says that it is here only because its pods need other nodes.
	displaced bool
	// incurable says that it wedges for a reason that the simulation lacks.
	incurable bool
	// awaiting holds the stages that are applied only once it has finished.
	awaiting []order.Stage
	notes    []string
}

func newScenario(ctx context.Context, before *snapshot.Snapshot, change Change, fix result.Fix, otherwise bool) (*scenario, error) {
	sc := &scenario{snap: before, stages: []simulate.Stage{{Cluster: before}}, bounds: map[manifest.ID]overlay.Bounds{}, fix: fix, otherwise: otherwise}
	live, first := liveWorkloads(before), fix.ApplyFirst
	var err error
	if change.Apply, err = withRescaled(before, change.Apply, live); err != nil {
		return nil, err
	}
	if fix.Object != nil {
		// A fix to what the change does not hold is made by hand beforehand.
		if i := slices.IndexFunc(change.Apply, func(o *manifest.Object) bool { return o.ID() == fix.Object.ID() }); i >= 0 {
			change.Apply = slices.Replace(slices.Clone(change.Apply), i, i+1, fix.Object)
		} else {
			first = []*manifest.Object{fix.Object}
		}
	}
	sc.begin(sc.prune(fix.DeleteFirst), false)
	fixed, err := sc.apply(ctx, first)
	if err != nil {
		return nil, err
	}
	sc.begin(fixed, false)
	staged := make([]stagedChange, len(change.Earlier)+1)
	for i, c := range append(slices.Clip(change.Earlier), change) {
		if staged[i], err = sc.stage(ctx, c, live, i < len(change.Earlier)); err != nil {
			return nil, err
		}
	}

	// The stages keep the cluster as it was so far.
	after := *sc.snap
	sc.snap = &after
	overlay.DeletePods(&after, fix.DeleteFirst)
	// Once its autoscaler is to go, a workload gets the replicas in its manifest.
	after.HorizontalPodAutoscalers = without(after.HorizontalPodAutoscalers, func(h *autoscalingv2.HorizontalPodAutoscaler) bool {
		return slices.Contains(change.Delete, idOf(manifest.HorizontalPodAutoscaler, h.Namespace, h.Name))
	})
	displaced, err := sc.loseNodes(change.WithoutNodes)
	if err != nil {
		return nil, err
	}
	for _, earlier := range change.Earlier {
		overlay.EditNodes(&after, earlier.NodeLabels, result.Fix{})
	}
	overlay.EditNodes(&after, change.NodeLabels, fix)
	furnishNodes(&after, before, fix.Nodes)

	for i, c := range staged {
		if err := sc.addWorkloads(before, c, live, i < len(change.Earlier)); err != nil {
			return nil, err
		}
	}
	sc.addDisplaced(slices.Concat(displaced, sc.takePods(change.pending)))
	sc.addRelabelledDaemons(before, change.NodeLabels)
	return sc, nil
}

func (sc *scenario) add(s *subject, w simulate.Workload) {
	s.index, s.unknown = -1, cmp.Or(simulate.Schedulable(s.spec), s.unknown)
	if podsAtOnce(w.Object) > maxPods {
		s.unknown = fmt.Sprintf("it has more than %d pods, which is more than berth simulates", maxPods)
	}
	if s.unknown == "" {
		s.index, sc.workloads = len(sc.workloads), append(sc.workloads, w)
	}
	sc.subjects = append(sc.subjects, s)
}

func (sc *scenario) find(id manifest.ID) *subject {
	if i := slices.IndexFunc(sc.subjects, func(s *subject) bool { return s.id == id }); i >= 0 {
		return sc.subjects[i]
	}
	return nil
}

// loseNodes takes the selected nodes away, and returns their pods that could
// run elsewhere.
func (sc *scenario) loseNodes(selector labels.Selector) ([]*corev1.Pod, error) {
	if selector == nil || blindness(sc.snap) != "" {
		return nil, nil
	}
	lost := sets.New[string]()
	sc.snap.Nodes = without(sc.snap.Nodes, func(n *corev1.Node) bool {
		if selector.Matches(labels.Set(n.Labels)) {
			lost.Insert(n.Name)
		}
		return lost.Has(n.Name)
	})
	if lost.Len() == 0 {
		return nil, &NoNodesError{Selector: selector.String()}
	}
	var displaced []*corev1.Pod
	sc.snap.Pods = without(sc.snap.Pods, func(p *corev1.Pod) bool {
		if lost.Has(p.Spec.NodeName) && simulate.Movable(p) && p.DeletionTimestamp == nil && !podutil.IsPodTerminal(p) {
			displaced = append(displaced, p)
		}
		return lost.Has(p.Spec.NodeName)
	})
	sc.notes = append(sc.notes, fmt.Sprintf("Without %s (%s), %s to find room on the other %s. DaemonSet and static pods go with their nodes.",
		phrase.Count(lost.Len(), "node"), phrase.Few(sets.List(lost)), phrase.Count(len(displaced), "pod")+phrase.Plural(len(displaced), " has", " have"),
		phrase.Count(len(sc.snap.Nodes), "node")))
	return displaced, nil
}

// NoNodesError means that the selector of the nodes to lose matches none.
type NoNodesError struct{ Selector string }

func (e *NoNodesError) Error() string { return fmt.Sprintf("no node matches %q", e.Selector) }

// takePods takes pods out of the snapshot, to be placed afresh.
func (sc *scenario) takePods(pods []*corev1.Pod) []*corev1.Pod {
	if len(pods) > 0 {
		sc.snap.Pods = without(sc.snap.Pods, func(p *corev1.Pod) bool { return slices.Contains(pods, p) })
	}
	return pods
}

// addDisplaced adds the owners of pods that need a node. A workload in the
// change has its controller to see to that.
func (sc *scenario) addDisplaced(pods []*corev1.Pod) {
	if len(pods) == 0 {
		return
	}
	owners := simulate.NewOwners(sc.snap)
	var ids []manifest.ID
	byOwner := map[manifest.ID][]*corev1.Pod{}
	for _, p := range pods {
		id := owners.Of(p)
		if byOwner[id] == nil {
			ids = append(ids, id)
		}
		byOwner[id] = append(byOwner[id], p)
	}
	for _, id := range ids {
		if s := sc.find(id); s != nil {
			s.changed = true
			continue
		}
		spec := byOwner[id][0].Spec
		s := &subject{id: id, spec: &spec, changed: true, displaced: true}
		if id.GroupKind() == manifest.Pod && spec.NodeName != "" {
			s.notes = append(s.notes, "No controller owns this pod, so nothing would create it again.")
		}
		spec.NodeName = ""
		sc.add(s, simulate.Workload{ID: id, Displaced: byOwner[id]})
	}
}

// addRelabelledDaemons adds the DaemonSets, outside the change, that follow its
// node labels onto nodes or off them.
func (sc *scenario) addRelabelledDaemons(before *snapshot.Snapshot, relabelled map[string]map[string]string) {
	nodes := without(before.Nodes, func(n *corev1.Node) bool { _, ok := relabelled[n.Name]; return !ok })
	for _, set := range before.DaemonSets {
		id := idOf(manifest.DaemonSet, set.Namespace, set.Name)
		follows := slices.ContainsFunc(nodes, func(old *corev1.Node) bool {
			node := *old
			node.Labels = relabelled[old.Name]
			was, _ := daemon.NodeShouldRunDaemonPod(logr.Discard(), old, set)
			is, _ := daemon.NodeShouldRunDaemonPod(logr.Discard(), &node, set)
			return was != is
		})
		if follows && sc.find(id) == nil {
			sc.add(&subject{id: id, spec: &set.Spec.Template.Spec, silent: true}, simulate.Workload{ID: id, Object: set, Live: set, SameTemplate: true})
		}
	}
}

// furnishNodes gives each added node the pods that its model has by being a node.
func furnishNodes(s, before *snapshot.Snapshot, added []*corev1.Node) {
	if len(added) == 0 {
		return
	}
	fixed := map[string][]*corev1.Pod{}
	for _, p := range before.Pods {
		if !simulate.Movable(p) && p.DeletionTimestamp == nil {
			fixed[p.Spec.NodeName] = append(fixed[p.Spec.NodeName], p)
		}
	}
	s.Pods, s.CSINodes = slices.Clip(s.Pods), slices.Clip(s.CSINodes)
	for _, node := range added {
		model, ok := node.Annotations[modelAnnotation]
		if !ok {
			continue
		}
		for _, original := range fixed[model] {
			pod := *original
			pod.Name, pod.UID, pod.Spec.NodeName = original.Name+"-"+node.Name, "", node.Name
			pod.Spec.Affinity = daemonutil.ReplaceDaemonSetPodNodeNameNodeAffinity(pod.Spec.Affinity.DeepCopy(), node.Name)
			s.Pods = append(s.Pods, &pod)
		}
		for _, original := range before.CSINodes {
			if original.Name == model {
				drivers := *original
				drivers.Name = node.Name
				s.CSINodes = append(s.CSINodes, &drivers)
			}
		}
	}
}
