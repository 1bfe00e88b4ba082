package injection

import (
	"maps"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/berth-k8s/berth/internal/forecast/admission/policy"
	"github.com/berth-k8s/berth/internal/forecast/cloud"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// webhook is one that a request would be sent to.
type webhook struct {
	configuration, name string
	mutates             bool
	created             time.Time
	// optIn says that it is for namespaces that have been given some label.
	optIn bool
	// aimed says that it names the resource, and does not merely take them all.
	aimed bool
	// perhaps says that it depends on who sends the request, or on their rights, and that is not known.
	perhaps bool
}

func (h webhook) in(hooks []webhook) bool {
	return slices.ContainsFunc(hooks, func(other webhook) bool {
		return other.configuration == h.configuration && other.name == h.name && other.mutates == h.mutates
	})
}

func names(hooks []webhook, mutating bool) (found []string) {
	for _, h := range hooks {
		if h.mutates == mutating {
			found = append(found, h.name)
		}
	}
	return found
}

func webhooksFor(snap *snapshot.Snapshot, pod *corev1.Pod) []webhook {
	return webhooksOn(policy.OfPod(snap, pod))
}

// calledInDryRun returns the webhooks that surely got a request's dry run, if it had one.
func calledInDryRun(r policy.Request) []webhook { return surely(webhooksOn(r.Rehearsed())) }

// uncalled returns the webhooks that get a request and may not have got its dry run.
func uncalled(r policy.Request) []webhook {
	called := calledInDryRun(r)
	return slices.DeleteFunc(webhooksOn(r), func(h webhook) bool { return h.in(called) })
}

func surely(hooks []webhook) []webhook {
	return slices.DeleteFunc(hooks, func(h webhook) bool { return h.perhaps })
}

// webhooksOn goes by rules, selectors and the sender.
func webhooksOn(r policy.Request) (hooks []webhook) {
	snap := r.Cluster
	if snap == nil || len(snap.MutatingWebhooks)+len(snap.ValidatingWebhooks) == 0 {
		return nil
	}
	namespace, version, operation := snap.NamespaceNamed(r.Object.GetNamespace()), r.Kind.WithVersion("v1"), admission.Create
	if itself, ok := r.Object.(*corev1.Namespace); ok {
		namespace = itself
	}
	if r.Old != nil {
		operation = admission.Update
	}
	resource, _ := meta.UnsafeGuessKindToResource(version)
	request := admission.NewAttributesRecord(nil, nil, version, namespace.Name, "", resource, "", operation, nil, false, nil)
	covers := func(rule admissionregistrationv1.RuleWithOperations) bool {
		return (&rules.Matcher{Rule: rule, Attr: request}).Matches()
	}
	aims := func(rule admissionregistrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.Resources, resource.Resource)
	}
	consider := func(c *metav1.ObjectMeta, name string, mutates bool, on []admissionregistrationv1.RuleWithOperations,
		namespaces, objects *metav1.LabelSelector, conditions []admissionregistrationv1.MatchCondition,
	) {
		if !slices.ContainsFunc(on, covers) || !selects(namespaces, namespace.Labels) || !selects(objects, r.Object.GetLabels()) || cloud.IsHarmless(c.Name, name) {
			return
		}
		if may, surely := policy.SenderMeets(r, conditions); may {
			optIn := !selects(namespaces, labels.Set{corev1.LabelMetadataName: namespace.Name})
			hooks = append(hooks, webhook{c.Name, name, mutates, c.CreationTimestamp.Time, optIn, slices.ContainsFunc(on, aims), !surely})
		}
	}
	for _, c := range snap.MutatingWebhooks {
		for _, h := range c.Webhooks {
			consider(&c.ObjectMeta, h.Name, true, h.Rules, h.NamespaceSelector, h.ObjectSelector, h.MatchConditions)
		}
	}
	for _, c := range snap.ValidatingWebhooks {
		for _, h := range c.Webhooks {
			consider(&c.ObjectMeta, h.Name, false, h.Rules, h.NamespaceSelector, h.ObjectSelector, h.MatchConditions)
		}
	}
	return hooks
}

// selects takes a missing selector to match everything, as webhooks do.
func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err != nil || parsed.Matches(set)
}

// switches returns the annotations, of a pod and of its namespace, that an injector goes by.
func switches(snap *snapshot.Snapshot, pod *corev1.Pod) map[string]string {
	found := snapshot.KeptAnnotations(labels.Merge(snap.NamespaceNamed(pod.Namespace).Annotations, pod.Annotations))
	maps.DeleteFunc(found, func(key, _ string) bool { return !snapshot.IsInjectionSwitch(key) })
	return found
}
