package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

// services shows the default spread constraints only the Services that select the
// pod being placed. They would build a selector for each one in its namespace.
type services struct {
	store cache.Store
	// byLabel files each Service under one of the labels that it selects by.
	byLabel map[serviceKey][]*corev1.Service
	shown   []*corev1.Service
}

type serviceKey struct{ namespace, key, value string }

func newServices(stores informers.SharedInformerFactory, all []*corev1.Service) services {
	s := services{store: stores.Core().V1().Services().Informer().GetStore(), byLabel: map[serviceKey][]*corev1.Service{}}
	for _, service := range all {
		var rarest serviceKey
		for key, value := range service.Spec.Selector {
			if k := (serviceKey{service.Namespace, key, value}); rarest.key == "" || len(s.byLabel[k]) < len(s.byLabel[rarest]) {
				rarest = k
			}
		}
		if rarest.key != "" {
			s.byLabel[rarest] = append(s.byLabel[rarest], service)
		}
	}
	return s
}

// focusOn never fails to store, since every Service has metadata.
func (s *services) focusOn(pod *corev1.Pod) {
	var selecting []*corev1.Service
	for key, value := range pod.Labels {
		for _, service := range s.byLabel[serviceKey{pod.Namespace, key, value}] {
			if labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
				selecting = append(selecting, service)
			}
		}
	}
	for _, service := range s.shown {
		if !slices.Contains(selecting, service) {
			utilruntime.Must(s.store.Delete(service))
		}
	}
	for _, service := range selecting {
		if !slices.Contains(s.shown, service) {
			utilruntime.Must(s.store.Add(service))
		}
	}
	s.shown = selecting
}
