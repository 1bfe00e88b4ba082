package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const (
	nodeAddress = "127.0.0.1"
	nodeOS      = "linux"
	nodeArch    = "amd64"
	runtimeName = "berth-sandbox"
	// externalLabel marks a node that has a kubelet of its own.
	externalLabel = "sandbox.berth.dev/external"
)

var defaultCapacity = corev1.ResourceList{
	corev1.ResourceCPU:              resource.MustParse("8"),
	corev1.ResourceMemory:           resource.MustParse("32Gi"),
	corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
	corev1.ResourcePods:             resource.MustParse("110"),
}

var healthyConditions = []corev1.NodeCondition{
	{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory"},
	{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure"},
	{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID"},
	{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "simulated: no container runs"},
}

func (s *simulator) createNodes(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i := range s.opts.Nodes {
		group.Go(func() error {
			node := newNode(i, s.opts.Zones)
			completeNodeStatus(node, s.opts.Version, time.Now())
			_, err := s.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
			return ignoreExists(err)
		})
	}
	return group.Wait()
}

func newNode(index, zones int) *corev1.Node {
	name := fmt.Sprintf("worker-%d", index+1)
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		corev1.LabelHostname:     name,
		corev1.LabelTopologyZone: zoneName(index % zones),
		corev1.LabelOSStable:     nodeOS,
		corev1.LabelArchStable:   nodeArch,
		// The node controller would add these two with a write of its own.
		"beta.kubernetes.io/os":   nodeOS,
		"beta.kubernetes.io/arch": nodeArch,
	}}}
}

// zoneName counts a to z, then aa, ab and so on.
func zoneName(index int) string {
	last := string(rune('a' + index%26))
	if index < 26 {
		return last
	}
	return zoneName(index/26-1) + last
}

// completeNodeStatus adds what is missing, and keeps what the node was given.
func completeNodeStatus(node *corev1.Node, version string, now time.Time) {
	status := &node.Status
	if len(status.Capacity) == 0 && len(status.Allocatable) == 0 {
		status.Capacity, status.Allocatable = defaultCapacity.DeepCopy(), defaultCapacity.DeepCopy()
	}
	status.Capacity = withResources(status.Capacity, status.Allocatable)
	status.Allocatable = withResources(status.Allocatable, status.Capacity)
	if len(status.Addresses) == 0 {
		status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress}}
	}
	info := &status.NodeInfo
	info.KubeletVersion = cmp.Or(info.KubeletVersion, version)
	info.ContainerRuntimeVersion = cmp.Or(info.ContainerRuntimeVersion, runtimeName+"://simulated")
	info.OperatingSystem = cmp.Or(info.OperatingSystem, node.Labels[corev1.LabelOSStable], nodeOS)
	info.Architecture = cmp.Or(info.Architecture, node.Labels[corev1.LabelArchStable], nodeArch)

	for _, healthy := range healthyConditions {
		healthy.LastHeartbeatTime, healthy.LastTransitionTime = stamp(now), stamp(now)
		i := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == healthy.Type })
		switch {
		case i < 0:
			status.Conditions = append(status.Conditions, healthy)
		case setByNodeController(status.Conditions[i]):
			status.Conditions[i] = healthy
		}
	}
}

// withResources adds the three resources without which no usual pod fits.
func withResources(list, fallback corev1.ResourceList) corev1.ResourceList {
	if len(list) == 0 {
		list = fallback.DeepCopy()
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods} {
		if _, ok := list[name]; ok {
			continue
		}
		if quantity, ok := fallback[name]; ok {
			list[name] = quantity
		} else {
			list[name] = defaultCapacity[name]
		}
	}
	return list
}

// setByNodeController tells a missed heartbeat from a condition set on purpose.
func setByNodeController(condition corev1.NodeCondition) bool {
	return condition.Reason == "NodeStatusUnknown" || condition.Reason == "NodeStatusNeverUpdated"
}

// nodePlayer keeps each node's status complete and its lease fresh.
type nodePlayer struct {
	*simulator
	// renewed maps a node's name to its last renewal.
	renewed sync.Map
}

type renewal struct {
	node types.UID
	at   time.Time
}

func (p *nodePlayer) sync(ctx context.Context, name cache.ObjectName) (time.Duration, error) {
	node, err := p.informers.Core().V1().Nodes().Lister().Get(name.Name)
	if err != nil || metav1.HasLabel(node.ObjectMeta, externalLabel) {
		p.renewed.Delete(name.Name)
		return 0, err
	}
	updated := node.DeepCopy()
	completeNodeStatus(updated, p.opts.Version, time.Now())
	if !equality.Semantic.DeepEqual(node.Status, updated.Status) {
		if _, err := p.client.CoreV1().Nodes().UpdateStatus(ctx, updated, metav1.UpdateOptions{}); err != nil {
			return 0, err
		}
	}
	stored, _ := p.renewed.Load(node.Name)
	last, _ := stored.(renewal)
	if left := p.opts.Heartbeat - time.Since(last.at); last.node == node.UID && left > 0 {
		return left, nil
	}
	if err := p.renewLease(ctx, node); err != nil {
		return p.opts.Heartbeat, err
	}
	p.renewed.Store(node.Name, renewal{node.UID, time.Now()})
	return p.opts.Heartbeat, nil
}

func (p *nodePlayer) renewLease(ctx context.Context, node *corev1.Node) error {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:            node.Name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       new(runtimeName),
			LeaseDurationSeconds: new(int32(4 * p.opts.Heartbeat.Seconds())),
			RenewTime:            new(metav1.NowMicro()),
		},
	}
	leases := p.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	current, err := leases.Get(ctx, node.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	case err == nil:
		lease.ResourceVersion = current.ResourceVersion
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err
}

// stamp cuts a time down to what the API server stores, so that a status
// compares equal after a round trip.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
