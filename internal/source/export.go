package source

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/manifest"
)

// serverAnnotations are kept up by kubectl and the controllers. Applying a
// saved one would fight them for it.
var serverAnnotations = append([]string{"kubectl.kubernetes.io/last-applied-configuration"}, manifest.ControllerAnnotations...)

// dropServerFields turns what kubectl get printed back into a manifest. An
// object with no sign of having been on a server is left as written: some
// custom resources keep the user's own data under status.
func dropServerFields(o *manifest.Object) {
	metadata, _ := o.Object["metadata"].(map[string]any)
	if !slices.ContainsFunc(manifest.ServerMetadata, func(key string) bool { return metadata[key] != nil }) {
		return
	}
	if o.GroupKind() == manifest.Job {
		dropGeneratedSelector(o)
	}
	delete(o.Object, "status")
	for _, key := range manifest.ServerMetadata {
		delete(metadata, key)
	}
	dropKeys(metadata, "annotations", serverAnnotations)
}

// dropGeneratedSelector removes what ties a Job to its old UID, which the
// server refuses in a new one. It undoes generateSelector in the Job strategy.
func dropGeneratedSelector(job *manifest.Object) {
	if manual, _, _ := unstructured.NestedBool(job.Object, "spec", "manualSelector"); manual {
		return
	}
	unstructured.RemoveNestedField(job.Object, "spec", "selector")
	labels := []string{"controller-uid", "batch.kubernetes.io/controller-uid", "job-name", "batch.kubernetes.io/job-name"}
	for _, path := range [][]string{{"metadata"}, {"spec", "template", "metadata"}} {
		field, _, _ := unstructured.NestedFieldNoCopy(job.Object, path...)
		metadata, _ := field.(map[string]any)
		dropKeys(metadata, "labels", labels)
	}
}

// dropKeys removes keys from one of metadata's maps, and the map if that empties it.
func dropKeys(metadata map[string]any, field string, keys []string) {
	entries, _ := metadata[field].(map[string]any)
	before := len(entries)
	for _, key := range keys {
		delete(entries, key)
	}
	if before > 0 && len(entries) == 0 {
		delete(metadata, field)
	}
}
