// Package kubelet simulates every node of a cluster, with its storage and its
// load balancers. It reports what real ones would, and runs no container. It
// talks to the API server alone, and has no listener.
package kubelet

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// Options configure the simulation.
type Options struct {
	// Nodes are created, spread over Zones, unless they exist.
	Nodes, Zones int
	// NoDefaultClass leaves a cluster without StorageClasses as it is.
	NoDefaultClass bool
	// Version is what the nodes report.
	Version string
	// Heartbeat is how often a node's lease is renewed.
	Heartbeat time.Duration
	// PodAddresses gives pods an address. These cannot be on loopback, so set
	// it only where the API server is kept from dialling them.
	PodAddresses bool
}

const workers = 8

// simulator is what the loops share.
type simulator struct {
	opts      Options
	client    kubernetes.Interface
	informers informers.SharedInformerFactory
	events    record.EventRecorder
	loops     []*loop
}

// Start creates the nodes and the default StorageClass, and returns once the
// simulation runs. That lasts until ctx ends.
func Start(ctx context.Context, config *rest.Config, opts Options) error {
	config = rest.CopyConfig(config)
	config.UserAgent = "kubelet"
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	s := &simulator{
		opts:      opts,
		client:    client,
		informers: informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(trim)),
		events:    broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet"}),
	}
	if err := s.createNodes(ctx); err != nil {
		return fmt.Errorf("create nodes: %w", err)
	}
	if err := s.createDefaultClass(ctx); err != nil {
		return fmt.Errorf("create the default StorageClass: %w", err)
	}
	core := s.informers.Core().V1()
	s.watch(core.Nodes().Informer(), (&nodePlayer{simulator: s}).sync)
	s.watch(core.PersistentVolumeClaims().Informer(), s.syncClaim)
	s.watch(core.PersistentVolumes().Informer(), s.syncVolume)
	s.watch(core.Services().Informer(), s.syncLoadBalancer)
	if err := s.playPods(); err != nil {
		return err
	}
	s.informers.Start(ctx.Done())
	s.informers.WaitForCacheSync(ctx.Done())
	for _, l := range s.loops {
		context.AfterFunc(ctx, l.queue.ShutDown)
		for range workers {
			go l.work(ctx)
		}
	}
	return ctx.Err()
}

// loop brings one object at a time up to date, and tries again on failure.
type loop struct {
	queue workqueue.TypedRateLimitingInterface[cache.ObjectName]
	sync  syncFunc
}

// syncFunc returns how soon it wants the object again, or zero for only when
// the object changes.
type syncFunc func(context.Context, cache.ObjectName) (time.Duration, error)

// watch calls sync for each object of the informer, whenever it changes or goes.
func (s *simulator) watch(informer cache.SharedIndexInformer, sync syncFunc) *loop {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](10*time.Millisecond, 10*time.Second)
	l := &loop{queue: workqueue.NewTypedRateLimitingQueue(backoff), sync: sync}
	s.loops = append(s.loops, l)
	onChange(informer, l.queue.Add)
	return l
}

func onChange(informer cache.SharedIndexInformer, changed func(cache.ObjectName)) {
	notify := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name)
		}
	}
	// It fails only for an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		UpdateFunc: func(_, object any) { notify(object) },
		DeleteFunc: notify,
	})
}

func (l *loop) work(ctx context.Context) {
	for {
		name, closed := l.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		again, err := l.sync(ctx, name)
		switch {
		case err == nil || apierrors.IsNotFound(err):
			l.queue.Forget(name)
		case apierrors.IsConflict(err):
			l.queue.AddRateLimited(name)
		default:
			klog.ErrorS(err, "Cannot update", "object", name)
			l.queue.AddRateLimited(name)
		}
		if again > 0 {
			l.queue.AddAfter(name, again)
		}
		l.queue.Done(name)
	}
}

func ignoreExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
