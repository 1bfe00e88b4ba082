package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
)

// Resource is how the server serves one version of a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	Listable   bool
	// HasStatus is set if it has the subresource, and so probably a controller that reports there.
	HasStatus bool
}

// GroupVersionKind returns the kind in the resource's version.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return r.GroupVersion().WithKind(r.Kind)
}

// NotServedError is a kind that discovery does not list.
type NotServedError struct {
	Kind schema.GroupVersionKind
	// Unavailable means that the kind's group could not be listed, so its
	// objects may well exist.
	Unavailable bool
}

func (e *NotServedError) Error() string {
	if e.Unavailable {
		return fmt.Sprintf("the cluster's API for %s is unavailable", e.Kind.Group)
	}
	return fmt.Sprintf("the cluster does not serve %s in %s", e.Kind.Kind, e.Kind.GroupVersion())
}

// IsNotServed reports whether err is a NotServedError.
func IsNotServed(err error) bool { return errors.As(err, new(*NotServedError)) }

// IsAbsentKind reports whether err means that no object of a kind can exist.
func IsAbsentKind(err error) bool {
	var notServed *NotServedError
	return errors.As(err, &notServed) && !notServed.Unavailable
}

// catalogue is one reading of discovery. It is never changed.
type catalogue struct {
	served      map[schema.GroupVersionKind]Resource
	preferred   map[schema.GroupKind]Resource
	unavailable map[string]bool
}

func (c *Client) discovery() discovery.DiscoveryInterfaceWithContext {
	return discovery.ToDiscoveryInterfaceWithContext(c.Typed.Discovery())
}

func (c *Client) known() *catalogue {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.catalogue
}

// Refresh reads discovery again. A group that cannot be listed is noted, and is
// not an error.
func (c *Client) Refresh(ctx context.Context) error {
	groups, lists, err := c.discovery().ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return fmt.Errorf("discovering the cluster's kinds: %w", err)
	}
	found := &catalogue{
		served:      map[schema.GroupVersionKind]Resource{},
		preferred:   map[schema.GroupKind]Resource{},
		unavailable: map[string]bool{},
	}
	for version := range failed {
		found.unavailable[version.Group] = true
	}
	preferred := map[string]bool{}
	for _, group := range groups {
		preferred[group.PreferredVersion.GroupVersion] = true
	}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			continue
		}
		for _, r := range list.APIResources {
			if strings.Contains(r.Name, "/") {
				continue
			}
			hasStatus := slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" })
			resource := Resource{version.WithResource(r.Name), r.Kind, r.Namespaced, slices.Contains(r.Verbs, "list"), hasStatus}
			kind := resource.GroupVersionKind()
			found.served[kind] = resource
			if _, ok := found.preferred[kind.GroupKind()]; !ok || preferred[list.GroupVersion] {
				found.preferred[kind.GroupKind()] = resource
			}
		}
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.catalogue = found
	return nil
}

// Resource returns how exactly this version of a kind is served.
func (c *Client) Resource(kind schema.GroupVersionKind) (Resource, error) {
	known := c.known()
	if resource, ok := known.served[kind]; ok {
		return resource, nil
	}
	return Resource{}, &NotServedError{Kind: kind, Unavailable: known.unavailable[kind.Group]}
}

// AnyVersion is Resource, but falls back on the version that the server prefers.
func (c *Client) AnyVersion(kind schema.GroupVersionKind) (Resource, error) {
	resource, err := c.Resource(kind)
	if other, ok := c.known().preferred[kind.GroupKind()]; ok && err != nil {
		return other, nil
	}
	return resource, err
}

// Resources returns every kind once, in the version that the server prefers.
func (c *Client) Resources() []Resource {
	return slices.SortedFunc(maps.Values(c.known().preferred), func(a, b Resource) int {
		return strings.Compare(a.Kind+"."+a.Group, b.Kind+"."+b.Group)
	})
}

// APIVersions lists what is served as a chart expects it: apps/v1 and apps/v1/Deployment.
func (c *Client) APIVersions() []string {
	versions := map[string]bool{}
	for kind := range c.known().served {
		versions[kind.GroupVersion().String()] = true
		versions[kind.GroupVersion().String()+"/"+kind.Kind] = true
	}
	return slices.Sorted(maps.Keys(versions))
}

// AwaitServed refreshes discovery until it lists every one of the kinds.
func (c *Client) AwaitServed(ctx context.Context, kinds []schema.GroupVersionKind) error {
	var missing error
	err := Poll(ctx, wait.Backoff{Duration: 10 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}, func(ctx context.Context) (bool, error) {
		if missing != nil {
			if err := c.Refresh(ctx); err != nil {
				return false, err
			}
		}
		for _, kind := range kinds {
			if _, missing = c.Resource(kind); missing != nil {
				return false, nil
			}
		}
		return true, nil
	})
	if err != nil && missing != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %w", context.Cause(ctx), missing)
	}
	return err
}

// in returns the client for a resource, in the namespace if it has them.
func (c *Client) in(resource Resource, namespace string) dynamic.ResourceInterface {
	if !resource.Namespaced {
		namespace = ""
	}
	return c.Dynamic.Resource(resource.GroupVersionResource).Namespace(namespace)
}
