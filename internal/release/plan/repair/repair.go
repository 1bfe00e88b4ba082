// Package repair plans the way round a dead webhook of the release's own, which
// would refuse the lock or the record. It sends only dry runs.
package repair

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/order"
	"github.com/berth-k8s/berth/internal/release/owner"
	"github.com/berth-k8s/berth/internal/release/plan/compare"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
)

const ruleDeadWebhook = "dead-webhook"

// Repair is a write to one of the release's webhook configurations that cannot
// wait for the lock, since a webhook in it is dead and refuses the lock or the
// record. The server calls no webhook for such a write, and no other run can be at work.
type Repair struct {
	// Exactly one of Object, which is written, and Doomed, which is deleted, is set.
	Object *compare.ObjectPlan
	Doomed *unstructured.Unstructured
	// Backends are the workloads behind a webhook that the change mends from
	// behind. The object's webhooks then fail open until those are ready.
	Backends []*compare.ObjectPlan
	FailOpen bool
}

// Live returns the configuration as it is now.
func (r Repair) Live() *unstructured.Unstructured {
	if r.Doomed != nil {
		return r.Doomed
	}
	return r.Object.Live
}

// WebhooksOf returns a configuration's webhooks, sharing its memory. Any other object has none.
func WebhooksOf(configuration *unstructured.Unstructured) []map[string]any {
	if configuration == nil || configuration.GroupVersionKind().Group != admissionv1.GroupName {
		return nil
	}
	var webhooks []map[string]any
	list, _ := configuration.Object["webhooks"].([]any)
	for _, item := range list {
		if webhook, ok := item.(map[string]any); ok {
			webhooks = append(webhooks, webhook)
		}
	}
	return webhooks
}

// Blames reports whether a refusal names one of the configuration's webhooks.
func Blames(refusal error, configuration *unstructured.Unstructured) bool {
	return slices.ContainsFunc(WebhooksOf(configuration), func(webhook map[string]any) bool {
		name, _ := webhook["name"].(string)
		return cluster.NamesWebhook(refusal, name)
	})
}

// Result is the repairs, and what the user is told of them.
type Result struct {
	Repairs  []Repair
	Findings []manifest.Finding
	Notes    []string
}

// Plan finds out whether a webhook that the change removes, alters or
// mends keeps the change from being made. A change that does none of those is
// no reason to go round a webhook. doomed are the configurations that it deletes,
// and mayFailOpen allows ignoring a webhook while the change mends its backend.
func Plan(ctx context.Context, t record.Target, objects compare.Set, doomed []*unstructured.Unstructured, mayFailOpen bool) (Result, error) {
	repairs := possible(t, objects, doomed)
	if len(repairs) == 0 {
		return Result{}, nil
	}
	refusal := TryBookkeeping(ctx, t)
	if !cluster.IsWebhookDown(refusal) {
		return Result{}, refusal
	}
	i := slices.IndexFunc(repairs, func(r Repair) bool { return Blames(refusal, r.Live()) })
	if i < 0 {
		return Result{}, nil
	}
	// The server names only the first dead webhook. Another is made to fail open only if it shares that one's backend.
	dead := calledServices(repairs[i].Live())
	repairs = slices.DeleteFunc(repairs, func(r Repair) bool {
		return r.FailOpen && !Blames(refusal, r.Live()) &&
			!slices.ContainsFunc(calledServices(r.Live()), func(id manifest.ID) bool { return id.Name != "" && slices.Contains(dead, id) })
	})
	found := Result{Repairs: repairs}
	note := func(r Repair, remedy string) {
		found.Notes = append(found.Notes, fmt.Sprintf("A webhook of the release cannot be called, and refuses its lock or record, so %s %s", manifest.IDOf(r.Live()), remedy))
	}
	for _, r := range repairs {
		switch {
		case r.Doomed != nil:
			note(r, "is deleted first.")
		case r.FailOpen && !mayFailOpen:
			found.Findings = append(found.Findings, r.Object.Manifest.Errorf(ruleDeadWebhook, nil,
				"its webhook cannot be called, and refuses the release's lock or record. --fail-open gives it failurePolicy: Ignore "+
					"until this change has mended its backend. Meanwhile it checks nobody's requests"))
		case r.FailOpen:
			note(r, "gets failurePolicy: Ignore until its backend has been updated. Meanwhile it checks nobody's requests.")
		default:
			note(r, "is updated first.")
		}
	}
	return found, nil
}

func possible(t record.Target, objects compare.Set, doomed []*unstructured.Unstructured) []Repair {
	var repairs []Repair
	for _, live := range doomed {
		repairs = append(repairs, Repair{Doomed: live})
	}
	for _, o := range objects.All {
		if len(WebhooksOf(o.Live)) == 0 || !owner.Marked(t, o.Live) {
			continue
		}
		services, backends := Behind(objects, o)
		mended := slices.ContainsFunc(slices.Concat(services, backends), func(o *compare.ObjectPlan) bool { return o.Action != result.Unchanged })
		if mended || o.Action == result.Update {
			repairs = append(repairs, Repair{Object: o, Backends: backends, FailOpen: mended})
		}
	}
	return repairs
}

// TryBookkeeping dry-runs the writes of the lock and the record. Of their
// refusals it returns only those of a webhook that cannot be called.
func TryBookkeeping(ctx context.Context, t record.Target) error {
	for _, probe := range []record.Item{
		{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}, {APIVersion: "v1", Kind: "ConfigMap"}, {APIVersion: "v1", Kind: "Secret"},
	} {
		probe.Namespace, probe.Name = t.Namespace, t.HeadName()
		if err := t.Client.TryCreate(ctx, probe.Stub()); cluster.IsWebhookDown(err) || cluster.IsUnreachable(err) {
			return err
		}
	}
	return nil
}

// Behind returns the release's Services that any of the interceptors call, and their workloads.
func Behind(objects compare.Set, interceptors ...*compare.ObjectPlan) (services, backends []*compare.ObjectPlan) {
	for _, o := range interceptors {
		if order.IsInterceptor(o.ID.GroupKind()) {
			for _, id := range calledServices(o.Desired) {
				if service := objects.Get(id); service != nil {
					services = append(services, service)
				}
			}
		}
	}
	for _, o := range objects.All {
		path := manifest.PodSpecPath(o.ID.GroupKind())
		if path == nil || o.ID.Group == manifest.Job.Group {
			continue
		}
		podLabels, _, _ := unstructured.NestedStringMap(o.Desired.Object, append(path[:len(path)-1], "metadata", "labels")...)
		if slices.ContainsFunc(services, func(service *compare.ObjectPlan) bool {
			selector, _, _ := unstructured.NestedStringMap(service.Desired.Object, "spec", "selector")
			return service.ID.Namespace == o.ID.Namespace && len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(podLabels))
		}) {
			backends = append(backends, o)
		}
	}
	return services, backends
}

func calledServices(interceptor *unstructured.Unstructured) []manifest.ID {
	var ids []manifest.ID
	add := func(content map[string]any, keys ...string) {
		service, _, _ := unstructured.NestedMap(content, keys...)
		namespace, _ := service["namespace"].(string)
		name, _ := service["name"].(string)
		ids = append(ids, manifest.ID{Kind: manifest.Service.Kind, Namespace: namespace, Name: name})
	}
	add(interceptor.Object, "spec", "service")
	for _, webhook := range WebhooksOf(interceptor) {
		add(webhook, "clientConfig", "service")
	}
	return ids
}
