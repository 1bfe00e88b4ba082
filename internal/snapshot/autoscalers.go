package snapshot

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// The autoscalers that a snapshot can show.
const (
	ClusterAutoscaler = "Cluster Autoscaler"
	Karpenter         = "Karpenter"
	// AutoProvisioning is GKE Autopilot, or node auto-provisioning on GKE Standard.
	AutoProvisioning = "GKE node auto-provisioning"
)

// AutoscalerStatusName is the ConfigMap, in kube-system unless it is told
// otherwise, to which Cluster Autoscaler writes its state. Where a cloud runs
// the autoscaler out of sight, as GKE and AKS do, this is its only trace.
const AutoscalerStatusName = "cluster-autoscaler-status"

// Autoscaler is something that adds nodes when pods find no room.
type Autoscaler struct {
	Name string
	// Evidence is the object that shows it, as Kind/namespace/name.
	Evidence string
	// PoolsKnown says that its list of pools was read: NodePools for Karpenter,
	// NodeGroups for Cluster Autoscaler.
	PoolsKnown bool
	// HiddenPools says that it is known to be able to make nodes that the
	// snapshot neither holds nor describes, as a group scaled to zero can.
	HiddenPools bool
}

// Autoscalers returns the node autoscalers that have left a trace in the cluster.
func (s *Snapshot) Autoscalers() []Autoscaler {
	var found []Autoscaler
	if evidence := s.clusterAutoscalerTrace(); evidence != "" {
		found = append(found, Autoscaler{
			Name: ClusterAutoscaler, Evidence: evidence, PoolsKnown: len(s.NodeGroups) > 0,
			HiddenPools: slices.ContainsFunc(s.NodeGroups, func(g NodeGroup) bool { return g.Size == 0 && g.Max > 0 }),
		})
	}
	if evidence := s.karpenterTrace(); evidence != "" {
		known := len(s.NodePools) > 0
		found = append(found, Autoscaler{Name: Karpenter, Evidence: evidence, PoolsKnown: known, HiddenPools: !known})
	}
	if evidence := s.findNode(isAutoProvisioned); evidence != "" {
		found = append(found, Autoscaler{Name: AutoProvisioning, Evidence: evidence, HiddenPools: true})
	}
	return found
}

func (s *Snapshot) clusterAutoscalerTrace() string {
	for _, c := range s.ConfigMaps {
		if c.Name == AutoscalerStatusName {
			return "ConfigMap/" + c.Namespace + "/" + c.Name
		}
	}
	if evidence := s.findController("cluster-autoscaler"); evidence != "" {
		return evidence
	}
	return s.findNode(func(n *corev1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == "ToBeDeletedByClusterAutoscaler" || t.Key == "DeletionCandidateOfClusterAutoscaler"
		})
	})
}

func (s *Snapshot) karpenterTrace() string {
	if len(s.NodePools) > 0 {
		return "NodePool/" + s.NodePools[0].Name
	}
	evidence := s.findNode(func(n *corev1.Node) bool {
		pool, _ := PoolOf(n)
		return pool.Manager == Karpenter
	})
	// Karpenter with no NodePool makes no nodes, so its pods show nothing then.
	if evidence == "" && !s.Known(KarpenterNodePool) {
		return s.findController("karpenter")
	}
	return evidence
}

// isAutoProvisioned goes by the prefixes that GKE gives such nodes and pools.
func isAutoProvisioned(n *corev1.Node) bool {
	pool, _ := PoolOf(n)
	return pool.Manager == "GKE" && (strings.HasPrefix(n.Name, "gk3-") || strings.HasPrefix(pool.Name, "nap-"))
}

func (s *Snapshot) findNode(matches func(*corev1.Node) bool) string {
	if i := slices.IndexFunc(s.Nodes, matches); i >= 0 {
		return "Node/" + s.Nodes[i].Name
	}
	return ""
}

// findController looks for a program that is running, by its name or its image.
func (s *Snapshot) findController(program string) string {
	for _, d := range s.Deployments {
		if *d.Spec.Replicas > 0 && (d.Name == program || runs(&d.Spec.Template.Spec, program)) {
			return "Deployment/" + d.Namespace + "/" + d.Name
		}
	}
	for _, p := range s.Pods {
		if p.Status.Phase == corev1.PodRunning && runs(&p.Spec, program) {
			return "Pod/" + p.Namespace + "/" + p.Name
		}
	}
	return ""
}

// runs matches images such as autoscaling/cluster-autoscaler:v1 and
// karpenter/controller:1.
func runs(spec *corev1.PodSpec, program string) bool {
	return slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
		return strings.HasPrefix(path.Base(c.Image), program+":") || strings.HasPrefix(path.Base(c.Image), program+"@") ||
			strings.Contains(c.Image, "/"+program+"/controller")
	})
}

// noteAutoscalerStatus keeps the groups' names and sizes, and no other part of
// the ConfigMap.
func (b *Builder) noteAutoscalerStatus(c *corev1.ConfigMap) {
	if c.Name != AutoscalerStatusName {
		return
	}
	groups := nodeGroupsIn(c.Data["status"])
	b.mu.Lock()
	defer b.mu.Unlock()
	b.snapshot.NodeGroups = append(b.snapshot.NodeGroups, groups...)
}

// textGroup reads one group from the status as it was before it became YAML.
var textGroup = regexp.MustCompile(`(?s)\bName:\s+(\S+).*?cloudProviderTarget=(\d+).*?maxSize=(\d+)`)

func nodeGroupsIn(status string) []NodeGroup {
	var parsed struct {
		NodeGroups []struct {
			Name   string `json:"name"`
			Health struct {
				Target int `json:"cloudProviderTarget"`
				Max    int `json:"maxSize"`
			} `json:"health"`
		} `json:"nodeGroups"`
	}
	var groups []NodeGroup
	if yaml.Unmarshal([]byte(status), &parsed) == nil {
		for _, g := range parsed.NodeGroups {
			groups = append(groups, NodeGroup{Name: g.Name, Size: g.Health.Target, Max: g.Health.Max})
		}
	}
	for _, m := range textGroup.FindAllStringSubmatch(status, -1) {
		size, sizeErr := strconv.Atoi(m[2])
		limit, limitErr := strconv.Atoi(m[3])
		if sizeErr == nil && limitErr == nil {
			groups = append(groups, NodeGroup{Name: m[1], Size: size, Max: limit})
		}
	}
	return groups
}
