package snapshot

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-k8s/berth/internal/manifest"
)

// managersAnnotation holds the little that a snapshot keeps of an object's
// managed fields: the fate of those that watchedFields lists.
const managersAnnotation = "snapshot.berth.dev/managers"

// Managers says what becomes of the fields that a manifest leaves out.
type Managers struct {
	// Outlasts is true for a field that an apply leaves to another manager, and
	// false for one that it removes. It lacks those of which that is not known.
	// Its keys are such as .spec.paused and .metadata.labels.team.
	Outlasts map[string]bool `json:"outlasts,omitempty"`
	// Changed is when the object was last written, or zero.
	Changed time.Time `json:"changed,omitzero"`
}

// ManagersOf reads what one of a snapshot's objects has kept.
func ManagersOf(o metav1.Object) (m Managers) {
	// With no annotation, nothing is known.
	_ = json.Unmarshal([]byte(o.GetAnnotations()[managersAnnotation]), &m)
	return m
}

// StrategyFields are those that say how a workload of any kind rolls out, its type first.
var StrategyFields = [][]string{
	{"spec", "strategy", "type"}, {"spec", "strategy", "rollingUpdate", "maxSurge"}, {"spec", "strategy", "rollingUpdate", "maxUnavailable"},
	{"spec", "updateStrategy", "type"}, {"spec", "updateStrategy", "rollingUpdate", "maxSurge"},
	{"spec", "updateStrategy", "rollingUpdate", "maxUnavailable"}, {"spec", "updateStrategy", "rollingUpdate", "partition"},
}

// watchedFields returns those of a cut object's fields, outside a pod template,
// that bear on a forecast and that a manifest may leave out.
func watchedFields(o Object, entries []metav1.ManagedFieldsEntry) (fields []fieldpath.Path) {
	watch := func(present bool, keys ...string) {
		if !present {
			return
		}
		var path fieldpath.Path
		for _, key := range keys {
			path = append(path, fieldpath.FieldNameElement(key))
		}
		fields = append(fields, path)
	}
	watchKeys := func(field string, entries map[string]string) {
		for key := range entries {
			watch(true, "metadata", field, key)
		}
	}
	if _, pod := o.(*corev1.Pod); !pod && (isContested(entries, "strategy") || isContested(entries, "updateStrategy")) {
		for _, keys := range StrategyFields {
			watch(true, keys...)
		}
	}
	switch o := o.(type) {
	case *corev1.Namespace:
		watchKeys("labels", o.Labels)
		watchKeys("annotations", o.Annotations)
	case *appsv1.Deployment:
		watch(o.Spec.Paused, "spec", "paused")
	case *corev1.ServiceAccount:
		watch(o.ImagePullSecrets != nil, "imagePullSecrets")
		watch(o.AutomountServiceAccountToken != nil, "automountServiceAccountToken")
	case *ScaledObject:
		watchKeys("annotations", o.Annotations)
		watch(o.Spec.MinReplicaCount != nil, "spec", "minReplicaCount")
		watch(o.Spec.MaxReplicaCount != nil, "spec", "maxReplicaCount")
		watch(o.Spec.IdleReplicaCount != nil, "spec", "idleReplicaCount")
	}
	return fields
}

func encodeManagers(fields []fieldpath.Path, entries []metav1.ManagedFieldsEntry) string {
	if len(fields) == 0 || len(entries) == 0 {
		return ""
	}
	m, owners := Managers{Outlasts: map[string]bool{}}, ownersOf(entries)
	for _, entry := range entries {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(m.Changed) {
			m.Changed = entry.Time.UTC()
		}
	}
	others := union(owners.others)
	for _, field := range fields {
		// A tool's fields go only if the object is taken over from it.
		if others.Has(field) || owners.manifest.Has(field) {
			m.Outlasts[field.String()] = others.Has(field)
		}
	}
	// Strings, booleans and a time always encode.
	data, _ := json.Marshal(m)
	return string(data)
}

// owners sorts an object's fields as migrateManagers in package cluster does before an apply.
type owners struct {
	// manifest holds those of earlier manifests, and tools those that another deploy tool has written.
	manifest, tools *fieldpath.Set
	// others holds, for each other manager, those that an apply leaves to it.
	others []*fieldpath.Set
}

func ownersOf(entries []metav1.ManagedFieldsEntry) owners {
	o := owners{manifest: fieldpath.NewSet(), tools: fieldpath.NewSet()}
	var byHand []*fieldpath.Set
	for _, entry := range entries {
		owned := fieldpath.NewSet()
		switch {
		case entry.FieldsV1 == nil || entry.Subresource != "" || owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil:
		case isManifest(entry):
			o.manifest = o.manifest.Union(owned)
		case isTool(entry):
			o.tools = o.tools.Union(owned)
		case isKubectl(entry):
			byHand = append(byHand, owned)
		default:
			o.others = append(o.others, owned)
		}
	}
	for _, owned := range byHand {
		// An apply ends kubectl's share in the manifest's fields.
		o.others = append(o.others, owned.Difference(o.manifest))
	}
	return o
}

func union(sets []*fieldpath.Set) *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, set := range sets {
		all = all.Union(set)
	}
	return all
}

func isKubectl(entry metav1.ManagedFieldsEntry) bool {
	return strings.HasPrefix(entry.Manager, "kubectl")
}

// isManifest reports whether an entry stands for an earlier manifest, which an apply replaces.
func isManifest(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == "kubectl-client-side-apply" ||
		entry.Operation == metav1.ManagedFieldsOperationApply && (entry.Manager == manifest.FieldManager || isKubectl(entry))
}

var toolManagers = []string{"helm", "helm.exe", "kustomize-controller", "helm-controller", "argocd-controller", "argocd-application-controller"}

// isTool reports whether an entry is Helm's, Flux's or Argo CD's. Helm takes the
// name of whatever program runs it, and is then known by its annotation.
func isTool(entry metav1.ManagedFieldsEntry) bool {
	return slices.Contains(toolManagers, entry.Manager) || mentions(entry, "meta.helm.sh/release-name")
}

// isContested reports whether a manager whose fields outlast an apply may own a field of that name.
func isContested(entries []metav1.ManagedFieldsEntry, field string) bool {
	return slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Subresource == "" && !isManifest(e) && mentions(e, field) && !isTool(e)
	})
}

// mentions looks for a field's name, at any depth, without the cost of parsing.
func mentions(entry metav1.ManagedFieldsEntry, field string) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
}
