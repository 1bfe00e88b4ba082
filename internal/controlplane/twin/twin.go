// Package twin turns a snapshot into the contents of etcd, from which a control
// plane starts as if it had been restored from a backup. Going around the API
// keeps identities, ages and statuses, and gives no controller a half-loaded
// cluster to act on. The package uses no network.
package twin

import (
	"encoding/json"
	"fmt"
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

// Record is one object as etcd holds it.
type Record struct {
	Key    string
	object snapshot.Object
}

// Value encodes the object as JSON, which the API server reads in storage as
// it does protobuf.
func (r Record) Value() ([]byte, error) {
	data, err := json.Marshal(r.object)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.Key, err)
	}
	return data, nil
}

// Records yields everything to store.
func (t *Twin) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for resource, object := range t.objects() {
			if !yield(newRecord(storagePrefix(resource), object)) {
				return
			}
		}
		for _, address := range t.addresses {
			if !yield(newRecord("ipaddresses", address)) {
				return
			}
		}
	}
}

func newRecord(prefix string, object snapshot.Object) Record {
	return Record{path.Join("/registry", prefix, object.GetNamespace(), object.GetName()), object}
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
