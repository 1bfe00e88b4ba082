package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// judged are the resources that a forecast puts to the policies.
var judged = []string{"*", "namespaces", "pods", "persistentvolumeclaims", "deployments", "replicasets", "statefulsets", "daemonsets", "jobs", "replicationcontrollers"}

// ReadParameters gives a snapshot the objects that its admission policies' bindings
// refer to, for workloads in the namespaces, and those namespaces whole if a policy
// reads them, and its reader if a webhook goes by the sender. What cannot be read stays unknown.
func (c *Client) ReadParameters(ctx context.Context, s *snapshot.Snapshot, namespaces []string) {
	namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces)))
	if strings.Contains(fmt.Sprint(s.ValidatingWebhooks, s.MutatingWebhooks), "userInfo") {
		if user, err := c.User(ctx); err == nil {
			s.Reader = &user
		}
	}
	if strings.Contains(fmt.Sprint(s.ValidatingPolicies, s.MutatingPolicies), "namespaceObject") {
		for _, name := range namespaces {
			if whole, _ := c.Get(ctx, manifest.Namespace.WithVersion("v1"), "", name); whole != nil {
				s.Parameters = append(s.Parameters, whole)
			}
		}
	}
	for _, p := range s.ValidatingPolicies {
		for _, b := range s.ValidatingBindings {
			if b.Spec.PolicyName == p.Name && slices.Contains(b.Spec.ValidationActions, admissionregistrationv1.Deny) {
				c.readParameters(ctx, s, p.Spec.MatchConstraints, p.Spec.ParamKind, b.Spec.ParamRef, namespaces)
			}
		}
	}
	for _, p := range s.MutatingPolicies {
		for _, b := range s.MutatingBindings {
			if b.Spec.PolicyName == p.Name {
				c.readParameters(ctx, s, p.Spec.MatchConstraints, p.Spec.ParamKind, b.Spec.ParamRef, namespaces)
			}
		}
	}
}

func (c *Client) readParameters(ctx context.Context, s *snapshot.Snapshot, match *admissionregistrationv1.MatchResources,
	kind *admissionregistrationv1.ParamKind, ref *admissionregistrationv1.ParamRef, namespaces []string,
) {
	matters := func(r admissionregistrationv1.NamedRuleWithOperations) bool {
		return slices.ContainsFunc(r.Resources, func(name string) bool { return slices.Contains(judged, name) })
	}
	if kind == nil || ref == nil || match == nil || !slices.ContainsFunc(match.ResourceRules, matters) {
		return
	}
	resource, err := c.Resource(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind))
	if err != nil {
		return
	}
	if ref.Namespace != "" || !resource.Namespaced {
		namespaces = []string{ref.Namespace}
	}
	var options metav1.ListOptions
	if ref.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", ref.Name).String()
	} else if selector, err := metav1.LabelSelectorAsSelector(ref.Selector); err == nil {
		options.LabelSelector = selector.String()
	}
	for _, namespace := range namespaces {
		if list, err := c.List(ctx, resource, namespace, options); err == nil {
			for i := range list.Items {
				s.Parameters = append(s.Parameters, &list.Items[i])
			}
		}
	}
}
