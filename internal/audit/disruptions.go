package audit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/forecast/evict"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/result"
)

const cannotRestart = "could not make a pod again."

// restarts deletes each workload's pods, and sees whether they come back.
func (a *auditor) restarts() error {
	for _, w := range a.workloads {
		if w.ID.GroupKind() == manifest.Pod || w.ID.GroupKind() == manifest.Job || w.ID.Kind == "Node" {
			continue
		}
		d, inDoubt := evict.Drain{Only: w.ID, Restart: true, Unplaced: !a.seesNodes()}, false
		err := a.judge(CannotRestart, d, result.Stranded, cannotRestart, func(g evict.Glimpse) bool {
			inDoubt = inDoubt || g.Workload == w && g.InDoubt && !g.Stranded
			return g.Workload == w && g.Stranded
		})
		if err == nil && inDoubt {
			err = a.admitWhole(w)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// admitWhole settles a doubt about admission, where it comes of a snapshot's
// cutting a template down and the whole workload can be read.
func (a *auditor) admitWhole(w *evict.Workload) error {
	object, err := a.readWhole(w)
	if err != nil {
		return err
	}
	switch refusal, doubt := a.cluster.Admit(w, object); {
	case refusal != "":
		a.report(CannotRestart, findingOf(result.DrainImpact{Object: w.ID.String(), Details: []string{refusal}}, cannotRestart))
	case doubt:
		a.unsettled[CannotRestart].Insert(w.ID.String())
	}
	return nil
}

// readWhole returns nil if there is nothing to read. It lists, which is the right that a snapshot takes.
func (a *auditor) readWhole(w *evict.Workload) (metav1.Object, error) {
	if a.client == nil || w.Object == nil {
		return nil, nil
	}
	kind := w.ID.GroupKind().WithVersion("v1")
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	list, err := a.client.Dynamic.Resource(resource).Namespace(w.ID.Namespace).List(a.ctx, cluster.Named(w.ID.Name))
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	object, err := scheme.Scheme.New(kind)
	if err != nil {
		return nil, err
	}
	return object.(metav1.Object), runtime.DefaultUnstructuredConverter.FromUnstructured(list.Items[0].Object, object)
}

// drains empties each node in turn, as kubectl or a cloud would. A Job holds a drain up only until it ends.
func (a *auditor) drains() error {
	nodes := sets.New[string]()
	for _, w := range a.workloads {
		for _, p := range w.Pods {
			nodes.Insert(p.Spec.NodeName)
		}
	}
	down := map[*evict.Workload]string{}
	for _, node := range a.snap.Nodes {
		if !nodes.Has(node.Name) {
			continue
		}
		d := evict.Drain{Nodes: []string{node.Name}}
		err := a.judge(BlocksDrain, d, result.Blocks, "would stop the drain of "+node.Name+" for ever.", func(g evict.Glimpse) bool {
			if g.Down && down[g.Workload] == "" {
				down[g.Workload] = node.Name
			}
			return g.Blocks && g.ID.GroupKind() != manifest.Job && a.wants(BlocksDrain, g.Workload)
		})
		if err != nil {
			return err
		}
	}
	// Errors have had the first claim on the search for remedies.
	for _, w := range a.workloads {
		if down[w] == "" || !isService(w) {
			continue
		}
		drain, err := a.cluster.Judge(evict.Drain{Nodes: []string{down[w]}, Only: w.ID}, func(other *evict.Workload) bool { return other == w })
		if err != nil {
			return err
		}
		impact := result.DrainImpact{Object: w.ID.String()}
		if len(drain.Impact) > 0 && drain.Impact[0].Effect != result.Moves {
			impact = drain.Impact[0]
		}
		a.report(DownOnDrain, findingOf(impact, "has no available pod while "+down[w]+" drains."))
	}
	return nil
}

// zones loses each zone in turn. A cluster in one zone has no other to go to, by design.
func (a *auditor) zones() error {
	zones := map[string][]string{}
	for _, node := range a.snap.Nodes {
		if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" {
			zones[zone] = append(zones[zone], node.Name)
		}
	}
	if len(zones) < 2 {
		return nil
	}
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		d := evict.Drain{Nodes: zones[zone], Lost: true}
		err := a.judge(ZoneLoss, d, result.Stranded, "would not get its pods back after the loss of zone "+zone+".", func(g evict.Glimpse) bool {
			return g.Stranded && len(g.Pods) > 1 && isService(g.Workload) && a.wants(ZoneLoss, g.Workload) && a.wants(CannotRestart, g.Workload)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
