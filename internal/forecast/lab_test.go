package forecast_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/sandboxtest"
	"github.com/berth-k8s/berth/internal/snapshot"
)

const (
	sideBySide = 16
	// A namespace is at rest once nothing in it has changed for restAfter, and
	// wedged after wedgedAfter, which outlasts the scheduler's longest backoff.
	// One that should complete gets patience, for a controller's own backoff.
	restAfter   = 3 * time.Second
	wedgedAfter = 12 * time.Second
	patience    = 2 * time.Minute
)

// lab is one control plane on which scenarios run side by side.
type lab struct {
	*sandboxtest.Cluster
	watched []cache.SharedIndexInformer
	version string
	slots   chan struct{}
	// changed holds, by namespace, when anything in it last changed.
	changed sync.Map
}

func newLab(t *testing.T) *lab {
	l := &lab{Cluster: sandboxtest.New(t, sandboxtest.Options{NoNodes: true}), slots: make(chan struct{}, sideBySide)}
	info, err := l.Client.Discovery().ServerVersion()
	must(t, err)
	l.version = info.GitVersion
	factory := informers.NewSharedInformerFactory(l.Client, 0)
	core, apps := factory.Core().V1(), factory.Apps().V1()
	l.watched = []cache.SharedIndexInformer{
		core.Pods().Informer(), core.ResourceQuotas().Informer(), core.LimitRanges().Informer(), core.PersistentVolumeClaims().Informer(),
		apps.Deployments().Informer(), apps.ReplicaSets().Informer(), apps.StatefulSets().Informer(), apps.DaemonSets().Informer(),
		apps.ControllerRevisions().Informer(), factory.Batch().V1().Jobs().Informer(),
		core.Nodes().Informer(), core.PersistentVolumes().Informer(), factory.Storage().V1().StorageClasses().Informer(),
		factory.Scheduling().V1().PriorityClasses().Informer(),
	}
	touch := func(o any) {
		if name, err := cache.DeletionHandlingObjectToName(o); err == nil {
			l.changed.Store(name.Namespace, time.Now())
		}
	}
	update := func(before, after any) {
		// An unschedulable pod's message counts the other scenarios' nodes too.
		was, isPod := before.(*corev1.Pod)
		if !isPod || isMoving(was) || isMoving(after.(*corev1.Pod)) || after.(*corev1.Pod).Spec.NodeName != "" {
			touch(after)
		}
	}
	for _, informer := range l.watched {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: touch, DeleteFunc: touch, UpdateFunc: update})
		must(t, err)
	}
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
	return l
}

func (l *lab) resource(o *manifest.Object) dynamic.ResourceInterface {
	resource, _ := apimeta.UnsafeGuessKindToResource(o.GroupVersionKind())
	return l.Dynamic.Resource(resource).Namespace(o.GetNamespace())
}

func (l *lab) enter() { l.slots <- struct{}{} }
func (l *lab) leave() { <-l.slots }

// bench is one scenario's namespace and nodes.
type bench struct {
	*testing.T
	lab   *lab
	story story
	// awaited holds the generation last written of each object.
	awaited map[string]int64
}

func (l *lab) open(t *testing.T, s story) *bench {
	t.Cleanup(func() {
		ctx, own := context.Background(), metav1.ListOptions{LabelSelector: scenarioLabel + "=" + s.name}
		for _, o := range manifests(t, s.shared()...) {
			if err := l.resource(o).Delete(ctx, o.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				must(t, err)
			}
		}
		// The namespace stays, since deleting it costs the control plane a request for every kind.
		now, all := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)}, metav1.ListOptions{}
		core, apps := l.Client.CoreV1(), l.Client.AppsV1()
		for _, deleteAll := range []func(context.Context, metav1.DeleteOptions, metav1.ListOptions) error{
			core.ResourceQuotas(s.name).DeleteCollection, apps.Deployments(s.name).DeleteCollection, apps.ReplicaSets(s.name).DeleteCollection,
			apps.StatefulSets(s.name).DeleteCollection, apps.DaemonSets(s.name).DeleteCollection, l.Client.BatchV1().Jobs(s.name).DeleteCollection,
			core.Pods(s.name).DeleteCollection, core.PersistentVolumeClaims(s.name).DeleteCollection, core.Secrets(s.name).DeleteCollection,
		} {
			must(t, deleteAll(ctx, now, all))
		}
		must(t, core.Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, own))
	})
	return &bench{T: t, lab: l, story: s}
}

// setUp builds the scenario's cluster. install applies the workloads that then change.
func (b *bench) setUp(install func([]*manifest.Object)) {
	_, err := b.lab.Client.CoreV1().Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: b.story.name}}, metav1.CreateOptions{})
	must(b, err)
	b.addNodes(b.story.nodes)
	sandboxtest.Eventually(b, func() error {
		_, err := b.lab.Client.CoreV1().ServiceAccounts(b.story.name).Get(b.Context(), "default", metav1.GetOptions{})
		return err
	})
	for i, apply := range []func([]*manifest.Object){b.apply, install, b.apply} {
		b.enforce(i)
		apply(b.inNamespace(b.story.setup[i]))
		b.await(restAfter, func(o runtime.Object) bool { return isDone(o) && !isLeaving(o) })
	}
	if b.story.cordon != "" {
		b.setCordon(b.story.cordon, true)
	}
}

func (b *bench) addNodes(nodes []*corev1.Node) {
	for _, n := range nodes {
		_, err := b.lab.Client.CoreV1().Nodes().Create(b.Context(), n, metav1.CreateOptions{})
		must(b, err)
	}
}

func (b *bench) setCordon(name string, on bool) {
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)
	_, err := b.lab.Client.CoreV1().Nodes().Patch(b.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	must(b, err)
	sandboxtest.Eventually(b, func() error {
		if !slices.ContainsFunc(b.objects(), func(o runtime.Object) bool {
			n, ok := o.(*corev1.Node)
			return ok && n.Name == name && n.Spec.Unschedulable == on
		}) {
			return fmt.Errorf("the watch has not shown %s", name)
		}
		return nil
	})
}

func (b *bench) inNamespace(objects []runtime.Object) []*manifest.Object {
	converted := manifests(b, objects...)
	for _, o := range converted {
		if o.GetNamespace() != "" {
			o.SetNamespace(b.story.name)
		}
	}
	return converted
}

func (b *bench) apply(objects []*manifest.Object) {
	if len(objects) > 0 && objects[0].GetKind() != "ResourceQuota" || b.awaited == nil {
		b.awaited = map[string]int64{}
	}
	// Each write replaces the last, so it goes under a manager whose fields an apply replaces.
	const manager = "kubectl-client-side-apply"
	for _, o := range objects {
		client := b.lab.resource(o)
		written, err := client.Create(b.Context(), &o.Unstructured, metav1.CreateOptions{FieldManager: manager})
		if apierrors.IsAlreadyExists(err) {
			written, err = client.Update(b.Context(), &o.Unstructured, metav1.UpdateOptions{FieldManager: manager})
		}
		must(b, err)
		if o.GetNamespace() != "" {
			b.awaited[o.GetKind()+"/"+o.GetName()] = written.GetGeneration()
		}
	}
	b.lab.changed.Store(b.story.name, time.Now())
}

func (b *bench) remedy(fix result.Fix) {
	b.addNodes(fix.Nodes)
	for _, name := range fix.Uncordon {
		b.setCordon(name, false)
	}
	for _, id := range fix.DeleteFirst {
		must(b, b.lab.Client.CoreV1().Pods(id.Namespace).Delete(b.Context(), id.Name, metav1.DeleteOptions{}))
	}
	b.lab.changed.Store(b.story.name, time.Now())
	if fix.Object == nil {
		return
	}
	if fix.Object.GroupKind() == manifest.Job {
		options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
		must(b, b.lab.Client.BatchV1().Jobs(b.story.name).Delete(b.Context(), fix.Object.GetName(), options))
	}
	b.apply([]*manifest.Object{fix.Object})
}

// objects returns the scenario's own objects, and those that all share.
func (b *bench) objects() []runtime.Object {
	var objects []runtime.Object
	for _, informer := range b.lab.watched {
		for _, namespace := range []string{b.story.name, ""} {
			// The informers all have this index.
			items, _ := informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
			for _, item := range items {
				if n, ok := item.(*corev1.Node); !ok || n.Labels[scenarioLabel] == b.story.name {
					objects = append(objects, item.(runtime.Object))
				}
			}
		}
	}
	return objects
}

// read is objects from the server, as berth gets them. On a busy machine one
// watch lags behind another, and shows a ready Deployment without its pods.
func (b *bench) read() []runtime.Object {
	var objects []runtime.Object
	add := func(list runtime.Object, err error) {
		must(b, err)
		items, err := apimeta.ExtractList(list)
		must(b, err)
		objects = append(objects, items...)
	}
	ctx, ns, all := b.Context(), b.story.name, metav1.ListOptions{}
	core, apps := b.lab.Client.CoreV1(), b.lab.Client.AppsV1()
	add(core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: scenarioLabel + "=" + ns}))
	add(core.Pods(ns).List(ctx, all))
	add(core.ResourceQuotas(ns).List(ctx, all))
	add(core.LimitRanges(ns).List(ctx, all))
	add(core.PersistentVolumeClaims(ns).List(ctx, all))
	add(core.PersistentVolumes().List(ctx, all))
	add(apps.Deployments(ns).List(ctx, all))
	add(apps.ReplicaSets(ns).List(ctx, all))
	add(apps.StatefulSets(ns).List(ctx, all))
	add(apps.DaemonSets(ns).List(ctx, all))
	add(apps.ControllerRevisions(ns).List(ctx, all))
	add(b.lab.Client.BatchV1().Jobs(ns).List(ctx, all))
	add(b.lab.Client.StorageV1().StorageClasses().List(ctx, all))
	add(b.lab.Client.SchedulingV1().PriorityClasses().List(ctx, all))
	return objects
}

func (b *bench) forecast(change forecast.Change) forecast.Result {
	snap, err := snapshot.FromObjects(b.read()...)
	must(b, err)
	snap.ServerVersion = b.lab.version
	got, err := forecast.Run(b.Context(), snap, change, forecast.Options{})
	must(b, err)
	return got
}

// outcome reports whether what was last applied finishes.
func (b *bench) outcome(expected bool) bool {
	return b.settles(expected, func(o runtime.Object) bool {
		_, awaited := b.awaited[nameOf(o)]
		return !awaited || isDone(o)
	})
}

// settles reports whether every object comes to be finished.
func (b *bench) settles(expected bool, finished func(runtime.Object) bool) bool {
	if b.await(restAfter, finished) {
		return true
	}
	// Waiting costs the control plane nothing, so another scenario may start.
	b.lab.leave()
	defer b.lab.enter()
	for before := ""; !b.await(wedgedAfter, finished); {
		pods := b.podNames()
		if pods == before || !b.endBackoff() {
			return expected && b.await(patience, finished)
		}
		before = pods
	}
	return true
}

func (b *bench) podNames() string {
	var names []string
	for _, o := range b.objects() {
		if _, isPod := o.(*corev1.Pod); isPod {
			names = append(names, nameOf(o))
		}
	}
	slices.Sort(names)
	return fmt.Sprint(names)
}

// endBackoff touches each ReplicaSet that was last refused a pod, and reports
// whether there was one. Its controller then tries again now, which after a burst
// of refusals it would do only in up to 1,000 seconds.
func (b *bench) endBackoff() (found bool) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/touched":%q}}}`, time.Now())
	for _, o := range b.objects() {
		if rs, ok := o.(*appsv1.ReplicaSet); ok && len(rs.Status.Conditions) > 0 {
			_, err := b.lab.Client.AppsV1().ReplicaSets(rs.Namespace).Patch(b.Context(), rs.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			must(b, err)
			b.lab.changed.Store(b.story.name, time.Now())
			found = true
		}
	}
	return found
}

// await returns true once every object passes the test, and false once they have
// been still for so long.
func (b *bench) await(still time.Duration, passes func(runtime.Object) bool) bool {
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		objects, seen := b.objects(), 0
		for _, o := range objects {
			if generation, ok := b.awaited[nameOf(o)]; ok && o.(metav1.Object).GetGeneration() >= generation {
				seen++
			}
		}
		last, _ := b.lab.changed.Load(b.story.name)
		switch {
		case seen < len(b.awaited):
		case !slices.ContainsFunc(objects, func(o runtime.Object) bool { return !passes(o) }):
			return true
		case time.Since(last.(time.Time)) > still && !slices.ContainsFunc(objects, isMoving):
			return false
		}
	}
	b.Fatalf("%s never came to rest\n%s", b.story, b.describe(forecast.Result{}))
	return false
}

func nameOf(o runtime.Object) string {
	kind := fmt.Sprintf("%T", o)
	return kind[strings.LastIndex(kind, ".")+1:] + "/" + o.(metav1.Object).GetName()
}

func isLeaving(o runtime.Object) bool { return o.(metav1.Object).GetDeletionTimestamp() != nil }

// isMoving reports whether a controller, the scheduler or a kubelet owes a move.
func isMoving(o runtime.Object) bool {
	switch o := o.(type) {
	case *corev1.Pod:
		_, scheduled := podutil.GetPodCondition(&o.Status, corev1.PodScheduled)
		return isLeaving(o) || scheduled == nil || o.Spec.NodeName != "" && !podutil.IsPodReady(o) && !podutil.IsPodTerminal(o)
	case *appsv1.Deployment:
		// One whose ReplicaSet is refused never notes the generation.
		return o.Status.ObservedGeneration < o.Generation &&
			!slices.ContainsFunc(o.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == "ReplicaSetCreateError" })
	case *appsv1.ReplicaSet:
		return o.Status.ObservedGeneration < o.Generation && len(o.Status.Conditions) == 0
	}
	return false
}

// isDone is the test of kubectl rollout status.
func isDone(o runtime.Object) bool {
	switch o := o.(type) {
	case *appsv1.Deployment:
		s, n := o.Status, *o.Spec.Replicas
		return s.ObservedGeneration == o.Generation && s.Replicas == n && s.UpdatedReplicas == n && s.AvailableReplicas == n
	case *appsv1.StatefulSet:
		s, n := o.Status, *o.Spec.Replicas
		return s.ObservedGeneration == o.Generation && s.Replicas == n && s.ReadyReplicas == n &&
			s.UpdatedReplicas >= n-*o.Spec.UpdateStrategy.RollingUpdate.Partition
	case *appsv1.DaemonSet:
		s, n := o.Status, o.Status.DesiredNumberScheduled
		return s.ObservedGeneration == o.Generation && s.UpdatedNumberScheduled == n && s.NumberAvailable == n
	case *batchv1.Job:
		return o.Status.CompletionTime != nil
	case *corev1.ResourceQuota:
		return len(o.Status.Used) > 0
	}
	return true
}

func (b *bench) describe(got forecast.Result) string {
	lines := reasons(got)
	for _, o := range b.objects() {
		switch o := o.(type) {
		case *corev1.ResourceQuota:
			lines = append(lines, fmt.Sprint(o.Name, " uses ", o.Status.Used))
		case *appsv1.ReplicaSet:
			lines = append(lines, fmt.Sprint(o.Name, " wants ", *o.Spec.Replicas, o.Status.Conditions))
		}
		if p, ok := o.(*corev1.Pod); ok {
			line := fmt.Sprintf("%s %s on %q", p.Name, p.Spec.Containers[0].Image, p.Spec.NodeName)
			if _, scheduled := podutil.GetPodCondition(&p.Status, corev1.PodScheduled); scheduled != nil {
				line += " " + scheduled.Message
			}
			lines = append(lines, line)
		}
	}
	for _, o := range manifests(b, slices.Concat(b.story.setup[0], b.story.setup[1], b.story.setup[2], b.story.change)...) {
		text, err := o.MarshalJSON()
		must(b, err)
		lines = append(lines, strings.TrimSpace(string(text)))
	}
	return strings.Join(lines, "\n")
}
