package owner

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/release/record"
)

// tool is something else that tracks objects, and how to tell.
type tool struct {
	name string
	// labels and annotations are its marks, and claims those of them that name an owner.
	labels, annotations, claims []string
	// managers are the field managers that it applies with.
	managers []string
	// stillDeletes says how it can delete an object that has lost its marks, if it can.
	stillDeletes string
}

// tools has Flux before Helm, since Flux's Helm releases bear the marks of both.
var tools = []tool{
	{
		name:   "Flux",
		claims: []string{"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"},
		labels: []string{
			"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace",
			"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
		},
		managers: []string{"kustomize-controller", "helm-controller"},
	},
	{
		name:        "Argo CD",
		claims:      []string{"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"},
		labels:      []string{"argocd.argoproj.io/instance"},
		annotations: []string{"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/installation-id"},
		managers:    []string{"argocd-controller", "argocd-application-controller"},
	},
	{
		name:        "Helm",
		claims:      []string{"meta.helm.sh/release-name"},
		annotations: []string{"meta.helm.sh/release-name", "meta.helm.sh/release-namespace"},
		managers:    HelmManagers,
		stillDeletes: "Helm's record still lists it, so a helm upgrade that drops it, or a helm uninstall, deletes it. " +
			"First upgrade that release with the annotation helm.sh/resource-policy: keep on it, and have the annotation here too until Helm has let go",
	},
}

// Claim is another tool's hold on an object.
type Claim struct {
	// Owner is for people, such as: Helm (shop).
	Owner string
	// Labels and Annotations are its marks, and Managers the field managers that it applies with.
	Labels, Annotations, Managers []string
	// Warning is for whoever takes the object and leaves the tool's own record as it is.
	Warning string
}

// ToolClaim returns what other tools track the object, if any do. A mark that
// berth itself applied came from the user's manifest, and claims nothing.
func ToolClaim(live *unstructured.Unstructured) (c Claim, found bool) {
	labels, annotations := live.GetLabels(), live.GetAnnotations()
	for _, t := range tools {
		name := ""
		for _, key := range t.claims {
			if mark := cmp.Or(labels[key], annotations[key]); mark != "" && !cluster.Manages(live, "metadata", "labels", key) && !cluster.Manages(live, "metadata", "annotations", key) {
				name = cmp.Or(name, mark)
			}
		}
		// Argo CD before version 3 tracks by a label that everything else sets too.
		if instance := labels["app.kubernetes.io/instance"]; name == "" && instance != "" && t.name == "Argo CD" &&
			slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
				return slices.Contains(t.managers, entry.Manager) && (cluster.FieldsDigest(live) == "" || setsKey(entry, "app.kubernetes.io/instance"))
			}) {
			name = instance
		}
		if name == "" {
			continue
		}
		name, _, _ = strings.Cut(name, ":")
		if c.Owner == "" {
			c.Owner, c.Warning = t.name+" ("+name+")", t.stillDeletes
		}
		c.Labels, c.Annotations = append(c.Labels, t.labels...), append(c.Annotations, t.annotations...)
		c.Managers = append(c.Managers, t.managers...)
	}
	return c, c.Owner != ""
}

// setsKey reports whether a manager has set a label or an annotation.
func setsKey(entry metav1.ManagedFieldsEntry, key string) bool {
	return entry.FieldsV1 != nil && strings.Contains(string(entry.FieldsV1.GetRawBytes()), `"f:`+key+`"`)
}

// Leftovers returns the claim's marks that applied still has and desired does not ask for.
func (c Claim) Leftovers(applied, desired *unstructured.Unstructured) (labels, annotations []string) {
	stale := func(keys []string, has, wants map[string]string) []string {
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return has[key] == "" || wants[key] != "" })
	}
	return stale(c.Labels, applied.GetLabels(), desired.GetLabels()), stale(c.Annotations, applied.GetAnnotations(), desired.GetAnnotations())
}

const (
	helmNameAnnotation      = "meta.helm.sh/release-name"
	helmNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// HelmManagers are the field managers that the helm program applies with.
var HelmManagers = []string{"helm", "helm.exe"}

// BearsHelmsMarks reports whether the object is marked for the Helm release of the target's name.
func BearsHelmsMarks(t record.Target, live *unstructured.Unstructured) bool {
	annotations := live.GetAnnotations()
	return annotations[helmNameAnnotation] == t.Name && annotations[helmNamespaceAnnotation] == t.Namespace
}

// HelmsManagersOf returns the managers that Helm wrote the object under. Helm
// takes its program's name, so helm3 or a Terraform provider is known only by
// having set Helm's annotation.
func HelmsManagersOf(live *unstructured.Unstructured) []string {
	var managers []string
	for _, entry := range live.GetManagedFields() {
		if entry.Manager != cluster.FieldManager && entry.Subresource == "" && setsKey(entry, helmNameAnnotation) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}
