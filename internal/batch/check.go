package batch

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/internal/manifest"
)

// Rule names every finding about steps.
const Rule = "steps"

// StepsPath is where a workload's steps are written.
func StepsPath() manifest.Path { return manifest.AnnotationPath(manifest.StepsAnnotation) }

// Supports reports whether a kind can roll out in batches.
func Supports(kind schema.GroupKind) bool {
	return kind == manifest.Deployment || kind == manifest.StatefulSet || kind == manifest.DaemonSet
}

// StepsOf returns a workload's steps: override if that is not empty, and else
// its annotation. It returns nil if there are none or the kind takes none.
func StepsOf(o *manifest.Object, override string) (Steps, error) {
	text, annotated := annotation(o)
	switch {
	case !Supports(o.GroupKind()):
		return nil, nil
	case override != "":
		return Parse(override)
	case annotated:
		return Parse(text)
	}
	return nil, nil
}

func annotation(o *manifest.Object) (string, bool) {
	text, found, _ := unstructured.NestedString(o.Object, "metadata", "annotations", manifest.StepsAnnotation)
	return text, found
}

// Check returns what is wrong with the objects' steps annotations.
func Check(objects []*manifest.Object) []manifest.Finding {
	var findings []manifest.Finding
	onTemplate := []string{"spec", "template", "metadata", "annotations", manifest.StepsAnnotation}
	// Few objects can refer to a workload, and each workload is compared with them all.
	var referrers []*manifest.Object
	for _, o := range objects {
		if kind := o.GetKind(); kind == rolloutKind || kind == manifest.HorizontalPodAutoscaler.Kind {
			referrers = append(referrers, o)
		}
	}
	for _, o := range objects {
		if text, annotated := annotation(o); annotated {
			findings = append(findings, checkAnnotated(o, text, referrers)...)
		} else if _, found, _ := unstructured.NestedString(o.Object, onTemplate...); found && Supports(o.GroupKind()) {
			findings = append(findings, o.Warnf(Rule, manifest.PathOf(onTemplate...),
				"steps on the pod template do nothing: move them to the %s's own metadata.annotations", o.GetKind()))
		}
	}
	return findings
}

func checkAnnotated(o *manifest.Object, text string, input []*manifest.Object) []manifest.Finding {
	refuse := func(format string, args ...any) []manifest.Finding {
		return []manifest.Finding{o.Errorf(Rule, StepsPath(), format, args...)}
	}
	if !Supports(o.GroupKind()) {
		return refuse("only a Deployment, StatefulSet or DaemonSet of the apps group can have steps")
	}
	steps, err := Parse(text)
	if err != nil {
		return refuse("%v", err)
	}
	if why := cmp.Or(Unfit(o), ControlledBy(&o.Unstructured, input)); why != "" {
		return refuse("%s", why)
	}
	replicas, fixed, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
	if earlier, later, found := steps.decrease(int(replicas)); found && fixed && !autoscaled(o, input) {
		return refuse("with %d replicas the steps decrease, from %d pods at %q to %d at %q: steps are cumulative",
			replicas, earlier.pods(int(replicas)), earlier, later.pods(int(replicas)), later)
	}
	return nil
}

// decrease finds a count and a percentage that are out of order for this many
// replicas. A step that takes every pod is let through, so that one list can
// serve a large production and a small test environment.
func (s Steps) decrease(replicas int) (earlier, later Step, found bool) {
	for _, step := range s {
		if !step.IsBatch() {
			continue
		}
		if earlier.pods(replicas) >= replicas {
			break
		}
		if step.pods(replicas) < earlier.pods(replicas) {
			return earlier, step, true
		}
		earlier = step
	}
	return Step{}, Step{}, false
}

// Unfit says why a workload's own spec rules out steps, or returns "".
func Unfit(o *manifest.Object) string {
	field := "updateStrategy"
	if o.GroupKind() == manifest.Deployment {
		field = "strategy"
	}
	switch strategy, _, _ := unstructured.NestedString(o.Object, "spec", field, "type"); strategy {
	case "Recreate":
		return "steps need the RollingUpdate strategy: Recreate stops every old pod before it starts a new one"
	case "OnDelete":
		return "steps need the RollingUpdate strategy: OnDelete asks that no pod be replaced automatically"
	}
	if paused, _, _ := unstructured.NestedBool(o.Object, "spec", "paused"); paused {
		return "steps cannot run while spec.paused is true: remove it, and start the steps with a pause"
	}
	if o.IsHook() {
		return "a Helm hook cannot have steps"
	}
	return ""
}

func autoscaled(o *manifest.Object, input []*manifest.Object) bool {
	return slices.ContainsFunc(input, func(other *manifest.Object) bool {
		return other.GetKind() == manifest.HorizontalPodAutoscaler.Kind && refersTo(&other.Unstructured, &o.Unstructured, "spec", "scaleTargetRef")
	})
}

// refersTo reports whether the reference at path in from names the workload.
func refersTo(from, workload *unstructured.Unstructured, path ...string) bool {
	value, _, _ := unstructured.NestedFieldNoCopy(from.Object, path...)
	ref, _ := value.(map[string]any)
	apiVersion, _ := ref["apiVersion"].(string)
	return from.GetNamespace() == workload.GetNamespace() && ref["name"] == workload.GetName() &&
		ref["kind"] == workload.GetKind() && (apiVersion == "" || strings.HasPrefix(apiVersion, "apps/"))
}
