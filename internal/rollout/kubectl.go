package rollout

import (
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/berth-k8s/berth/internal/batch"
)

// maxCommand keeps the command well inside the limits on an argument (128 KiB)
// and on an object's annotations (256 KiB).
const maxCommand = 64 << 10

// abortCommand returns a kubectl command that takes a held workload back to its
// stable template and strategy, or "" if there can be none.
//
// It is one patch because every sequence of kubectl's own verbs has an unsafe
// moment: rollout undo refuses a paused Deployment, and resuming it first starts
// the promotion.
func abortCommand(wanted, stable *shape) string {
	if stable == nil {
		return ""
	}
	template, err := templatePatch(wanted.template, stable.template)
	if err != nil {
		return ""
	}
	spec := map[string]any{"template": template}
	switch {
	case stable.deployment != nil:
		back := stable.deployment.Spec
		if back.Strategy.RollingUpdate == nil {
			// Recreate would stop the new pods before it replaced them.
			back.Strategy = wanted.deployment.Spec.Strategy
		}
		spec["paused"], spec["strategy"] = nil, back.Strategy
		spec["minReadySeconds"], spec["progressDeadlineSeconds"] = back.MinReadySeconds, back.ProgressDeadlineSeconds
	case stable.statefulSet != nil:
		partition := int32(batch.PartitionOf(stable.statefulSet))
		spec["updateStrategy"] = appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}}
	default:
		spec["updateStrategy"] = appsv1.DaemonSetUpdateStrategy{Type: appsv1.RollingUpdateDaemonSetStrategyType}
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"annotations": map[string]any{StampAnnotation: abortedStamp, AbortAnnotation: nil}},
		"spec":     spec,
	})
	if err != nil || len(patch) > maxCommand {
		return ""
	}
	// A quote can only be inside a JSON string, where this escape hides it from the shell.
	quoted := strings.ReplaceAll(string(patch), "'", `\u0027`)
	return fmt.Sprintf("kubectl patch %s %s -n %s -p '%s'", strings.ToLower(stable.raw.GetKind()), stable.raw.GetName(), stable.raw.GetNamespace(), quoted)
}

// templatePatch returns the strategic merge patch from one template to another.
func templatePatch(from, to *corev1.PodTemplateSpec) (json.RawMessage, error) {
	before, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(to)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(before, after, corev1.PodTemplateSpec{})
}
