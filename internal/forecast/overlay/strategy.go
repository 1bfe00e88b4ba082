package overlay

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// withStrategy returns a copy of a manifest with what others have set in the live workload's strategy, or else the manifest itself.
func withStrategy(o *manifest.Object, live metav1.Object) (*manifest.Object, error) {
	outlasts := snapshot.ManagersOf(live).Outlasts
	if len(outlasts) == 0 {
		return o, nil
	}
	had, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	if err != nil {
		return nil, err
	}
	merged := o.Clone()
	for _, keys := range snapshot.StrategyFields {
		value := manifest.PathOf(keys...).In(had)
		kind, _, _ := unstructured.NestedString(merged.Object, keys[0], keys[1], "type")
		rolls := kind == "" || kind == string(appsv1.RollingUpdateDeploymentStrategyType)
		if !outlasts["."+strings.Join(keys, ".")] || value == nil || manifest.PathOf(keys...).In(merged.Object) != nil || !rolls {
			continue
		}
		// A null in the way stands for a map that is left out.
		for depth := 2; depth < len(keys); depth++ {
			if manifest.PathOf(keys[:depth]...).In(merged.Object) == nil {
				unstructured.RemoveNestedField(merged.Object, keys[:depth]...)
			}
		}
		if err := unstructured.SetNestedField(merged.Object, value, keys...); err != nil {
			return nil, err
		}
	}
	return merged, nil
}

// dropsStrategy reports whether a manifest leaves to its default a field of the strategy that the live workload has otherwise.
func dropsStrategy(o *manifest.Object, defaulted, live metav1.Object) bool {
	// A workload's own type always converts.
	is, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(defaulted)
	was, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	return slices.ContainsFunc(snapshot.StrategyFields, func(keys []string) bool {
		path := manifest.PathOf(keys...)
		return path.In(o.Object) == nil && path.In(is) != nil && path.In(was) != nil && path.In(is) != path.In(was)
	})
}
