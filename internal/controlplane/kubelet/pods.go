package kubelet

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
	"k8s.io/utils/ptr"
)

// The indexes that find the pods which a change elsewhere may wake.
const (
	byNode             = "node"
	pendingByNamespace = "pending"
)

// podPlayer writes each bound pod's status, and removes deleted pods.
type podPlayer struct {
	*simulator
	addresses addressPool

	mu      sync.Mutex
	records map[cache.ObjectName]*podRecord
}

// podRecord is used by one worker at a time, as the queue ensures.
type podRecord struct {
	uid     types.UID
	memory  memory
	address string
	// due is when its status next changes by itself, if it does.
	due time.Time
	// reported are the events that went with the last status.
	reported []event
	// replaced is the version of the pod that the last status was written over.
	replaced string
}

func (s *simulator) playPods() error {
	p := &podPlayer{simulator: s, records: map[cache.ObjectName]*podRecord{}}
	core := s.informers.Core().V1()
	pods := core.Pods().Informer()
	l := s.watch(pods, p.sync)
	wake := func(index, value string) {
		keys, _ := pods.GetIndexer().IndexKeys(index, value) // It fails only for an unknown index.
		for _, key := range keys {
			if name, err := cache.ParseObjectName(key); err == nil {
				l.queue.Add(name)
			}
		}
	}
	wakePending := func(name cache.ObjectName) { wake(pendingByNamespace, name.Namespace) }
	onChange(core.Nodes().Informer(), func(name cache.ObjectName) { wake(byNode, name.Name) })
	onChange(core.ConfigMaps().Informer(), wakePending)
	onChange(core.Secrets().Informer(), wakePending)
	return pods.AddIndexers(cache.Indexers{
		byNode: indexPods(func(pod *corev1.Pod) (string, bool) { return pod.Spec.NodeName, true }),
		pendingByNamespace: indexPods(func(pod *corev1.Pod) (string, bool) {
			return pod.Namespace, pod.Status.Phase == corev1.PodPending
		}),
	})
}

func indexPods(key func(*corev1.Pod) (string, bool)) cache.IndexFunc {
	return func(object any) ([]string, error) {
		if value, ok := key(object.(*corev1.Pod)); ok {
			return []string{value}, nil
		}
		return nil, nil
	}
}

func (p *podPlayer) sync(ctx context.Context, name cache.ObjectName) (time.Duration, error) {
	core := p.informers.Core().V1()
	pod, err := core.Pods().Lister().Pods(name.Namespace).Get(name.Name)
	if err != nil {
		p.forget(name)
		return 0, err
	}
	node, err := core.Nodes().Lister().Get(pod.Spec.NodeName)
	if err != nil || metav1.HasLabel(node.ObjectMeta, externalLabel) {
		return 0, err
	}
	record := p.record(name, pod.UID)
	// The cache is behind, and a status that matches its copy would go unwritten. Its catching up brings the next round.
	if pod.ResourceVersion == record.replaced {
		return 0, nil
	}
	script, scriptErr := readScript(pod)
	r := &round{pod: pod, script: script, memory: record.memory, now: time.Now()}
	if pod.DeletionTimestamp != nil {
		err := p.terminate(ctx, r, record)
		return r.again, err
	}
	held := metav1.HasAnnotation(pod.ObjectMeta, RestoredAnnotation) && script.failure == ""
	if held || podutil.IsPodPhaseTerminal(pod.Status.Phase) || !nodeutil.IsNodeReady(node) {
		return 0, nil
	}
	if pod.Status.Phase != corev1.PodRunning {
		if r.obstacles, err = p.findObstacles(ctx, pod); err != nil {
			return 0, err
		}
	}
	if scriptErr != nil {
		r.rejectScript(scriptErr)
	}
	// A round that is late plays the moment that it was for, so that no status is passed over.
	if !record.due.IsZero() && record.due.Before(r.now) {
		r.now = record.due
	}
	status := r.live()
	p.setAddresses(&status, record)
	if err := p.report(ctx, r, record, status); err != nil {
		return 0, err
	}
	if record.due = (time.Time{}); r.again == 0 {
		return 0, nil
	}
	record.due = r.now.Add(r.again)
	return max(time.Until(record.due), time.Millisecond), nil
}

// rejectScript shows a mistyped annotation where a user will look, rather than
// let the pod pass for healthy.
func (r *round) rejectScript(err error) {
	r.obstacles.config = map[string]string{}
	for _, c := range r.pod.Spec.Containers {
		r.obstacles.config[c.Name] = err.Error()
	}
}

func (p *podPlayer) setAddresses(status *corev1.PodStatus, record *podRecord) {
	status.HostIP, status.HostIPs = nodeAddress, []corev1.HostIP{{IP: nodeAddress}}
	if !p.opts.PodAddresses || status.PodIP != "" || !hasCondition(*status, corev1.PodReadyToStartContainers) {
		return
	}
	if record.address == "" {
		record.address = p.addresses.take()
	}
	if record.address != "" {
		status.PodIP, status.PodIPs = record.address, []corev1.PodIP{{IP: record.address}}
	}
}

// report writes the status if it changed, and the events that are news.
func (p *podPlayer) report(ctx context.Context, r *round, record *podRecord, status corev1.PodStatus) error {
	if !equality.Semantic.DeepEqual(r.pod.Status, status) {
		updated := *r.pod
		updated.Status = status
		written, err := p.client.CoreV1().Pods(updated.Namespace).UpdateStatus(ctx, &updated, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		if written.ResourceVersion != r.pod.ResourceVersion {
			record.replaced = r.pod.ResourceVersion
		}
	}
	p.emit(r, record)
	return nil
}

func (p *podPlayer) emit(r *round, record *podRecord) {
	for _, e := range r.events {
		if slices.Contains(record.reported, e) {
			continue
		}
		about := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: r.pod.Namespace, Name: r.pod.Name, UID: r.pod.UID}
		if e.container != "" {
			about.FieldPath = "spec.containers{" + e.container + "}"
		}
		p.events.Event(about, e.kind, e.reason, e.message)
	}
	record.reported = r.events
}

// terminate removes a deleted pod once its termination delay, or its grace
// period, is over.
func (p *podPlayer) terminate(ctx context.Context, r *round, record *podRecord) error {
	pod := r.pod
	grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
	if !podutil.IsPodPhaseTerminal(pod.Status.Phase) {
		for _, c := range pod.Status.ContainerStatuses {
			if c.State.Running != nil {
				r.events = append(r.events, event{kind: corev1.EventTypeNormal, container: c.Name, reason: "Killing", message: "Stopping container " + c.Name})
			}
		}
		p.emit(r, record)
		if !r.reached(r.memory.first("deleted", r.now).Add(min(r.script.terminationDelay, grace))) {
			return nil
		}
		// Only a pod that a finalizer holds is there for its last status to be read.
		if len(pod.Finalizers) > 0 {
			r.events = nil
			return p.report(ctx, r, record, r.killed())
		}
	}
	if grace == 0 && len(pod.Finalizers) > 0 {
		return nil
	}
	return p.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
}

func (p *podPlayer) record(name cache.ObjectName, uid types.UID) *podRecord {
	p.mu.Lock()
	defer p.mu.Unlock()
	record := p.records[name]
	if record != nil && record.uid == uid {
		return record
	}
	if record != nil {
		p.addresses.release(record.address)
	}
	p.records[name] = &podRecord{uid: uid, memory: memory{}}
	return p.records[name]
}

func (p *podPlayer) forget(name cache.ObjectName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if record := p.records[name]; record != nil {
		p.addresses.release(record.address)
		delete(p.records, name)
	}
}
