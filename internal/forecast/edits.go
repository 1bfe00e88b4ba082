package forecast

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/berth-k8s/berth/internal/forecast/misfit"
	"github.com/berth-k8s/berth/internal/forecast/scheduler"
	"github.com/berth-k8s/berth/internal/forecast/simulate"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

// maxTaintsTried bounds the tolerations that are simulated.
const maxTaintsTried = 3

// edits returns the remedies that change the workload's own manifest.
func (f *forecaster) edits(s *subject, stall *simulate.Stall) [][]series {
	if s.object == nil {
		return nil
	}
	var groups [][]series
	switch o := f.base.workloads[s.index].Object.(type) {
	case *appsv1.Deployment:
		if wait := stall.Wait; wait != nil && wait.Kind == simulate.Rescaling {
			text := fmt.Sprintf("set spec.replicas back to %d until this rollout has finished", wait.Replicas)
			groups = append(groups, []series{single(edited(s, text, []string{"spec"}, map[string]any{"replicas": int64(wait.Replicas)}))})
		}
		if wait := stall.Wait; wait != nil && wait.Kind == simulate.Paused {
			text := fmt.Sprintf("resume it: kubectl rollout resume deployment/%s -n %s", s.id.Name, s.id.Namespace)
			groups = append(groups, []series{single(edited(s, text, []string{"spec"}, map[string]any{"paused": false}))})
		}
		if stall.Hold != "" {
			groups = append(groups, rollingEdits(s, o))
			if f.base.workloads[s.index].Steps == nil {
				groups = append(groups, []series{single(recreate(s))})
			}
		}
	case *appsv1.DaemonSet:
		if daemonutil.AllowsSurge(o) {
			groups = append(groups, []series{single(stopSurging(s))})
		} else if stall.Hold != "" && stall.Wait != nil {
			groups = append(groups, []series{f.goRoundLostPods(s)})
		}
	}
	if stall.Misfit == nil {
		return groups
	}
	if stall.Misfit.Has(names.PodTopologySpread) {
		groups = append(groups, []series{single(honorTaints(s))}, []series{single(perRevision(s, misfit.SpreadField))})
	}
	if stall.Misfit.Has(names.InterPodAffinity) {
		groups = append(groups, []series{single(perRevision(s, "affinity", "podAntiAffinity", misfit.RequiredField))},
			[]series{single(perRevision(s, "affinity", "podAffinity", misfit.RequiredField))})
	}
	groups = append(groups, f.tolerations(s, stall))
	for i := range groups {
		groups[i] = slices.DeleteFunc(groups[i], func(c series) bool { return c.fix(1).Object == nil })
	}
	return groups
}

// edited returns a fix that sets fields of the workload's manifest.
func edited(s *subject, text string, path []string, fields map[string]any) result.Fix {
	object := s.object.Clone()
	setFields(object.Object, path, fields)
	return result.Fix{Text: text, Object: object}
}

// setFields sets fields under a path, which may be missing or null. A nil value
// removes one.
func setFields(parent map[string]any, path []string, fields map[string]any) {
	for _, key := range path {
		child, ok := parent[key].(map[string]any)
		if !ok {
			child = map[string]any{}
			parent[key] = child
		}
		parent = child
	}
	for key, value := range fields {
		if parent[key] = value; value == nil {
			delete(parent, key)
		}
	}
}

// rollingEdits lets more old pods leave first, and failing that stops the surge too.
func rollingEdits(s *subject, d *appsv1.Deployment) []series {
	path := []string{"spec", "strategy", "rollingUpdate"}
	allowed := int(deploymentutil.MaxUnavailable(*d))
	more := series{most: int(*d.Spec.Replicas) - allowed, fix: func(n int) result.Fix {
		return edited(s, fmt.Sprintf("set spec.strategy.rollingUpdate.maxUnavailable to %d", allowed+n), path,
			map[string]any{"maxUnavailable": int64(allowed + n)})
	}}
	unavailable := max(1, allowed)
	noSurge := edited(s, fmt.Sprintf("set spec.strategy.rollingUpdate.maxUnavailable to %d and maxSurge to 0", unavailable), path,
		map[string]any{"maxUnavailable": int64(unavailable), "maxSurge": int64(0)})
	// Letting every pod be down is Recreate by another name.
	if more.most > 1 {
		more.most--
	}
	one := more
	one.most = min(1, more.most)
	return []series{one, single(noSurge), more}
}

func recreate(s *subject) result.Fix {
	text := "set spec.strategy.type to Recreate"
	if _, found, _ := unstructured.NestedFieldNoCopy(s.object.Object, "spec", "strategy", "rollingUpdate"); found {
		text += ", with no rollingUpdate"
	}
	return edited(s, text+" (every old pod stops first)", []string{"spec", "strategy"},
		map[string]any{"type": string(appsv1.RecreateDeploymentStrategyType), "rollingUpdate": nil})
}

func stopSurging(s *subject) result.Fix {
	return edited(s, "set spec.updateStrategy.rollingUpdate.maxSurge to 0 and maxUnavailable to 1",
		[]string{"spec", "updateStrategy", "rollingUpdate"}, map[string]any{"maxSurge": int64(0), "maxUnavailable": int64(1)})
}

// goRoundLostPods raises the maxUnavailable of a DaemonSet whose pods on broken
// nodes use it up.
func (f *forecaster) goRoundLostPods(s *subject) series {
	return series{most: len(f.base.snap.Nodes) - 1, fix: func(n int) result.Fix {
		return edited(s, fmt.Sprintf("set spec.updateStrategy.rollingUpdate.maxUnavailable to %d", n+1),
			[]string{"spec", "updateStrategy", "rollingUpdate"}, map[string]any{"maxUnavailable": int64(n + 1)})
	}}
}

// editItems returns a fix that edits the items of a list in the pod's spec, or
// no fix if edit alters none. Its text names the items after the lead.
func editItems(s *subject, lead string, list []string, edit func(item map[string]any) bool) result.Fix {
	object := s.object.Clone()
	found, _, _ := unstructured.NestedFieldNoCopy(object.Object, slices.Concat(manifest.PodSpecPath(s.id.GroupKind()), list)...)
	items, _ := found.([]any)
	var paths []string
	for i, item := range items {
		if fields, ok := item.(map[string]any); ok && edit(fields) {
			paths = append(paths, s.fullPath(manifest.PathOf(list...).Index(i)).String())
		}
	}
	if len(paths) == 0 {
		return result.Fix{}
	}
	return result.Fix{Text: lead + " " + phrase.Join(paths, "and"), Object: object}
}

func honorTaints(s *subject) result.Fix {
	honor := string(corev1.NodeInclusionPolicyHonor)
	return editItems(s, "set nodeTaintsPolicy: Honor in", []string{misfit.SpreadField}, func(constraint map[string]any) bool {
		if constraint["whenUnsatisfiable"] != string(corev1.DoNotSchedule) || constraint["nodeTaintsPolicy"] == honor {
			return false
		}
		constraint["nodeTaintsPolicy"] = honor
		return true
	})
}

// perRevision makes the rules in a list count only pods of the same revision.
func perRevision(s *subject, list ...string) result.Fix {
	key := appsv1.ControllerRevisionHashLabelKey
	if s.id.GroupKind() == manifest.Deployment {
		key = appsv1.DefaultDeploymentUniqueLabelKey
	}
	spec := manifest.PodSpecPath(s.id.GroupKind())
	own, _, _ := unstructured.NestedStringMap(s.object.Object, slices.Concat(spec[:len(spec)-1], []string{"metadata", "labels"})...)
	return editItems(s, "add matchLabelKeys: ["+key+"] to", list, func(rule map[string]any) bool {
		keys, _ := rule["matchLabelKeys"].([]any)
		// On a rule about other workloads' pods, the key would switch it off.
		if slices.Contains(keys, any(key)) || !selectsOwn(rule, own) {
			return false
		}
		rule["matchLabelKeys"] = append(keys, key)
		return true
	})
}

func selectsOwn(rule map[string]any, own labels.Set) bool {
	written, ok := rule["labelSelector"].(map[string]any)
	var selector metav1.LabelSelector
	if !ok || runtime.DefaultUnstructuredConverter.FromUnstructured(written, &selector) != nil {
		return false
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	return err == nil && parsed.Matches(own)
}

func (f *forecaster) tolerations(s *subject, stall *simulate.Stall) []series {
	var candidates []series
	for _, rejection := range stall.Misfit.Rejections {
		if rejection.Plugin != names.TaintToleration {
			continue
		}
		for _, taint := range misfit.Untolerated(stall.Pod, misfit.Rejected(rejection, f.base.snap.Nodes)) {
			if !isTransient(taint) && len(candidates) < maxTaintsTried {
				candidates = append(candidates, single(tolerate(s, taint)))
			}
		}
	}
	return candidates
}

// smallerRequests cuts, a twentieth at a time and by half at most, each CPU or
// memory request that some node has no room for.
func (f *forecaster) smallerRequests(s *subject, stall *simulate.Stall) []series {
	if s.object == nil || stall.Misfit == nil || stall.IsOld {
		return nil
	}
	written := simulate.TemplateOf(f.base.workloads[s.index].Object).Spec.Containers
	var candidates []series
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		largest := misfit.LargestRequest(written, name)
		request, ok := written[largest].Resources.Requests[name]
		if !ok || !slices.ContainsFunc(stall.Misfit.Rejections, func(r scheduler.Rejection) bool { return r.Reason == "Insufficient "+string(name) }) {
			continue
		}
		candidates = append(candidates, series{most: 10, fix: func(twentieths int) result.Fix {
			less := request.MilliValue() / 20 * int64(20-twentieths)
			if name != corev1.ResourceCPU {
				less /= 1000
			}
			text := misfit.AmountOf(name, less)
			fix := result.Fix{Object: s.object.Clone(), Resizes: true}
			setFields(s.container(fix.Object, written[largest].Name), []string{"resources", "requests"}, map[string]any{string(name): text})
			fix.Text = fmt.Sprintf("lower the %s request of container %s to %s", name, written[largest].Name, text)
			return fix
		}})
	}
	return candidates
}

// isTransient spots the taints that report a node's state, which it would be
// bad advice to tolerate, and which a new node would not have.
func isTransient(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasPrefix(taint.Key, "node.cloudprovider.kubernetes.io/") ||
		strings.HasSuffix(taint.Key, "ClusterAutoscaler") || strings.HasPrefix(taint.Key, "karpenter.sh/")
}

func tolerate(s *subject, taint corev1.Taint) result.Fix {
	toleration := map[string]any{"key": taint.Key, "operator": "Exists", "effect": string(taint.Effect)}
	written := fmt.Sprintf("{key: %s, operator: Exists, effect: %s}", taint.Key, taint.Effect)
	if taint.Value != "" {
		toleration["operator"], toleration["value"] = "Equal", taint.Value
		written = fmt.Sprintf("{key: %s, value: %q, effect: %s}", taint.Key, taint.Value, taint.Effect)
	}
	path := manifest.PodSpecPath(s.id.GroupKind())
	existing, _, _ := unstructured.NestedSlice(s.object.Object, append(path, "tolerations")...)
	// The list is atomic, so a manifest's replaces another manager's.
	if at := s.locate(manifest.PathOf("tolerations")); len(existing) > 0 && at.Line > 0 && at == s.locate(nil) {
		written += ", and with it those that only the running workload has"
	}
	return edited(s, "add the toleration "+written, path, map[string]any{"tolerations": append(existing, toleration)})
}
