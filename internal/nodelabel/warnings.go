package nodelabel

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/forecast/cloud"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

const (
	byKubelet = "the kubelet"
	byCloud   = "the cloud provider"
)

var ownedKeys = map[string]string{
	corev1.LabelHostname:                byKubelet,
	corev1.LabelOSStable:                byKubelet,
	corev1.LabelArchStable:              byKubelet,
	corev1.LabelWindowsBuild:            byKubelet,
	"beta.kubernetes.io/os":             byKubelet,
	"beta.kubernetes.io/arch":           byKubelet,
	corev1.LabelTopologyZone:            byCloud,
	corev1.LabelTopologyRegion:          byCloud,
	corev1.LabelFailureDomainBetaZone:   byCloud,
	corev1.LabelFailureDomainBetaRegion: byCloud,
	corev1.LabelInstanceType:            byCloud,
	corev1.LabelInstanceTypeStable:      byCloud,
}

// ownedDomains hold for their subdomains too.
var ownedDomains = map[string]string{
	"kubelet.kubernetes.io":      byKubelet,
	"feature.node.kubernetes.io": "Node Feature Discovery",
	"karpenter.sh":               cloud.Karpenter,
	"k8s.aws":                    byCloud,
	"aws.com":                    byCloud,
	"amazonaws.com":              byCloud,
	"cloud.google.com":           byCloud,
	"gke.io":                     byCloud,
	"azure.com":                  byCloud,
	"digitalocean.com":           byCloud,
	"linode.com":                 byCloud,
	"alibabacloud.com":           byCloud,
	"scaleway.com":               byCloud,
}

// ownerOf names what sets a key on a node, or returns "" for a key of the user's.
func ownerOf(key string, node *corev1.Node) string {
	if owner, ok := ownedKeys[key]; ok {
		return owner
	}
	if pool, ok := cloud.PoolOf(node); ok && pool.Label == key {
		return pool.Manager
	}
	domain, _, more := strings.Cut(key, "/")
	for ; more; _, domain, more = strings.Cut(domain, ".") {
		if owner, ok := ownedDomains[domain]; ok {
			return owner
		}
	}
	return ""
}

// Warnings returns what the user should know of changes that no pod shows: keys
// that something else owns, nodes that will be replaced, and labels that vanish
// from the cluster.
func Warnings(s *snapshot.Snapshot, changes []Change) []string {
	return slices.Concat(ownerWarnings(changes), poolWarnings(s, changes), lastNodeWarnings(s, changes))
}

func ownerWarnings(changes []Change) []string {
	warnings := map[string]bool{}
	for _, c := range changes {
		for _, e := range c.Labels {
			if owner := ownerOf(e.Key, c.Node); owner != "" {
				warnings[fmt.Sprintf("%s is owned by %s, which may set it back, and other components rely on it", e.Key, owner)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(warnings))
}

func poolWarnings(s *snapshot.Snapshot, changes []Change) []string {
	autoscalers := cloud.Autoscalers(s)
	warnings := map[string]bool{}
	for _, c := range changes {
		if len(c.Labels) == 0 {
			continue
		}
		fate := "without the label"
		if !slices.ContainsFunc(c.Labels, func(e result.LabelEdit) bool { return e.To != nil }) {
			fate = "with whatever labels the pool gives them"
		}
		if pool, ok := cloud.PoolOf(c.Node); ok {
			warnings[fmt.Sprintf("nodes of %s get replaced, and their replacements will come %s: change the pool's own labels too", pool, fate)] = true
		} else if len(autoscalers) > 0 {
			warnings[fmt.Sprintf("%s may replace these nodes, and their replacements will come %s: change the pool's own labels too", autoscalers[0].Name, fate)] = true
		}
	}
	return slices.Sorted(maps.Keys(warnings))
}

func lastNodeWarnings(s *snapshot.Snapshot, changes []Change) []string {
	type label struct{ key, value string }
	lost := map[label]bool{}
	for _, c := range changes {
		for _, e := range c.Labels {
			if e.From != nil {
				lost[label{e.Key, *e.From}] = true
			}
		}
	}
	after := LabelsAfter(s.Nodes, changes)
	for _, node := range s.Nodes {
		labels, changed := after[node.Name]
		if !changed {
			labels = node.Labels
		}
		for key, value := range labels {
			delete(lost, label{key, value})
		}
	}
	values := map[string][]string{}
	for l := range lost {
		values[l.key] = append(values[l.key], l.value)
	}
	var warnings []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		what := key + "=" + slices.Min(values[key])
		if more := len(values[key]) - 1; more > 0 {
			what += fmt.Sprintf(", or %d more of that key's values", more)
		}
		if s.Custom == nil {
			what += "; custom resources that select on it were not checked"
		}
		warnings = append(warnings, "the last node loses "+what)
	}
	return warnings
}

// ClaimWarnings says where changes made by hand touch a label that a release wants.
func ClaimWarnings(changes []Change) []string {
	warnings := map[string]bool{}
	for _, c := range changes {
		claims, _ := claimsOf(c.Node) // a record that cannot be read warns of nothing
		for _, e := range c.Labels {
			if held, ok := claims[e.Key]; ok && !ptr.Equal(e.To, &held.Value) {
				warnings[fmt.Sprintf("release %s wants %s=%s, and its next apply will set that again",
					strings.Join(held.Releases, " and "), e.Key, held.Value)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(warnings))
}
