package forecast

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/manifest"
)

// maker names something in the change that might create a missing object: one that
// asks a controller for it, or else a custom resource, a Job or the holder of a role.
func (f *forecaster) maker(s *subject, missing manifest.ID) string {
	found := ""
	for _, o := range f.change.Apply {
		switch kind := o.GroupKind(); {
		case o.ID() == s.id || kind == manifest.NodeLabels:
		case asksFor(o, missing.Name):
			return o.String()
		case found != "":
		case !manifest.IsBuiltIn(kind) || kind == manifest.Job || kind == manifest.Pod && o.IsHook():
			found = o.String()
		case allowsCreating(o, missing):
			found = "a pod that has " + o.String()
		}
	}
	return found
}

// allowsCreating reports whether an object is a role that lets a program create
// another, as those do that make their own keys when they first start.
func allowsCreating(o *manifest.Object, id manifest.ID) bool {
	var role rbacv1.Role
	if o.GroupKind().Group != rbacv1.GroupName || o.GetKind() == "Role" && o.GetNamespace() != id.Namespace || o.Decode(&role) != nil {
		return false
	}
	lists := func(values []string, value string) bool {
		return slices.Contains(values, value) || slices.Contains(values, "*")
	}
	return slices.ContainsFunc(role.Rules, func(r rbacv1.PolicyRule) bool {
		return lists(r.Verbs, "create") && lists(r.APIGroups, id.Group) && lists(r.Resources, strings.ToLower(id.Kind)+"s")
	})
}

// asksFor spots the two usual ways to ask for a certificate: by an annotation,
// and by an Ingress's TLS section.
func asksFor(o *manifest.Object, name string) bool {
	tls, _, _ := unstructured.NestedSlice(o.Object, "spec", "tls")
	return o.GroupKind() == manifest.Service && slices.Contains(slices.Collect(maps.Values(o.GetAnnotations())), name) ||
		slices.ContainsFunc(tls, func(entry any) bool {
			fields, _ := entry.(map[string]any)
			return fields["secretName"] == name
		})
}
