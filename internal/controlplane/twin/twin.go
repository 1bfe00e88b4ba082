// Package twin turns a snapshot into the contents of etcd, from which a control
// plane starts as if it had been restored from a backup. Going around the API
// keeps identities, ages and statuses, and gives no controller a half-loaded
// cluster to act on. The package uses no network.
package twin

import (
	"iter"
	"path"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/kubeapiserver"

	"github.com/berth-k8s/berth/internal/snapshot"
)

// Twin is a snapshot made fit to run.
type Twin struct {
	s         *snapshot.Snapshot
	now       metav1.Time
	addresses []*networkingv1.IPAddress
	originals *Originals
}

// New takes the snapshot over, and fills in what was cut from it as far as
// the API server and the controllers need.
func New(s *snapshot.Snapshot) (*Twin, error) {
	t := &Twin{s: s, now: metav1.NewTime(time.Now().Truncate(time.Second))}
	t.dropUnrunnable()
	t.addImplied()
	t.restoreMetadata()
	t.restoreNodes()
	t.restorePods()
	t.restoreServices()
	t.originals = originalsOf(s)
	if err := t.restoreWorkloads(); err != nil {
		return nil, err
	}
	return t, t.restoreFieldOwners()
}

// Records yields everything to store, by its key in etcd.
func (t *Twin) Records() iter.Seq2[string, snapshot.Object] {
	return func(yield func(string, snapshot.Object) bool) {
		for resource, object := range t.objects() {
			if !yield(storageKey(storagePrefix(resource), object), object) {
				return
			}
		}
		for _, address := range t.addresses {
			if !yield(storageKey("ipaddresses", address), address) {
				return
			}
		}
	}
}

func storageKey(prefix string, object snapshot.Object) string {
	return path.Join("/registry", prefix, object.GetNamespace(), object.GetName())
}

func (t *Twin) objects() iter.Seq2[snapshot.Resource, snapshot.Object] {
	return func(yield func(snapshot.Resource, snapshot.Object) bool) {
		for _, resource := range snapshot.Resources() {
			for _, object := range t.s.Objects(resource.Kind) {
				if !yield(resource, object) {
					return
				}
			}
		}
	}
}

// storagePrefix mirrors the ResourcePrefix of the API server's storage factories.
func storagePrefix(resource snapshot.Resource) string {
	if prefix, ok := kubeapiserver.SpecialDefaultResourcePrefixes[resource.GroupResource()]; ok {
		return prefix
	}
	if resource.Kind == snapshot.CustomResourceDefinition {
		return path.Join(resource.Group, resource.Resource)
	}
	return resource.Resource
}
