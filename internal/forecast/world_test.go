package forecast_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// objects is a cluster's content, or a change's.
type objects = []runtime.Object

// workers returns nodes n1, n2 and so on with two CPUs, in zones a and b in turn.
func workers(n int, labels ...string) objects {
	var nodes objects
	for i := range n {
		nodes = append(nodes, node(fmt.Sprintf("n%d", i+1), "2", append(labels, corev1.LabelTopologyZone, string(rune('a'+i%2)))...))
	}
	return nodes
}

// written returns an object that is given in YAML.
func written(format string, args ...any) *unstructured.Unstructured {
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	o := &unstructured.Unstructured{}
	if err := errors.Join(err, o.UnmarshalJSON(data)); err != nil {
		panic(err)
	}
	return o
}

// with returns an object after editing it.
func with[T any](object *T, edit func(*T)) *T {
	edit(object)
	return object
}

func repelling(version string) *corev1.PodTemplateSpec {
	return with(template("web", version, "100m"), func(t *corev1.PodTemplateSpec) { antiAffinity(&t.Spec, repel("web", corev1.LabelHostname)) })
}

// web returns a Deployment of one pod, after editing that pod's spec.
func web(edit func(*corev1.PodSpec)) *appsv1.Deployment {
	return with(deployment("web", 1, template("web", "2", "100m")), func(d *appsv1.Deployment) { edit(&d.Spec.Template.Spec) })
}

// podOf returns a ready pod, or with no node a pending one.
func podOf(t *corev1.PodTemplateSpec, name, node, ownerKind, ownerName string, labels map[string]string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: meta(name), Spec: *t.Spec.DeepCopy(), Status: corev1.PodStatus{Phase: corev1.PodPending}}
	pod.UID, pod.Labels, pod.Spec.NodeName = types.UID(name), maps.Clone(t.Labels), node
	maps.Copy(pod.Labels, labels)
	if ownerKind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: ownerKind, Name: ownerName, Controller: new(true)}}
	}
	if node != "" {
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	}
	return pod
}

// running returns a workload as its controller left it, with a pod on each node named.
func running(workload runtime.Object, nodes ...string) objects {
	all := objects{workload}
	switch w := workload.(type) {
	case *appsv1.Deployment:
		hash := map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "old"}
		rs := &appsv1.ReplicaSet{ObjectMeta: meta(w.Name + "-old"), Spec: appsv1.ReplicaSetSpec{Replicas: w.Spec.Replicas, Selector: w.Spec.Selector, Template: w.Spec.Template}}
		rs.Labels, rs.OwnerReferences = hash, []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: w.Name, Controller: new(true)}}
		rs.Annotations = map[string]string{"deployment.kubernetes.io/desired-replicas": fmt.Sprint(*w.Spec.Replicas)}
		all = append(all, rs)
		for i, node := range nodes {
			all = append(all, podOf(&w.Spec.Template, fmt.Sprintf("%s-%d", rs.Name, i), node, "ReplicaSet", rs.Name, hash))
		}
	case *appsv1.StatefulSet:
		w.Status.CurrentRevision, w.Status.UpdateRevision = "old", "old"
		for i, node := range nodes {
			all = append(all, podOf(&w.Spec.Template, fmt.Sprintf("%s-%d", w.Name, i), node, "StatefulSet", w.Name, map[string]string{appsv1.ControllerRevisionHashLabelKey: "old"}))
		}
	case *appsv1.DaemonSet:
		for _, node := range nodes {
			all = append(all, podOf(&w.Spec.Template, w.Name+"-"+node, node, "DaemonSet", w.Name, map[string]string{appsv1.ControllerRevisionHashLabelKey: "old"}))
		}
	}
	return all
}

type adjustment = func(*snapshot.Snapshot, *forecast.Change, *forecast.Options)

// situation is a row of a table of forecasts. It is about the last workload that
// gets a verdict.
type situation struct {
	name    string
	cluster []objects
	// dump, in place of cluster, names a file in testdata/clouds.
	dump  string
	apply objects
	// adjust, if not nil, has the last word on what is asked.
	adjust adjustment

	// want is empty if nothing should get a verdict.
	want result.Verdict
	// says is in the reason or a note, and each of remedies in a remedy.
	says     string
	remedies []string
	check    func(*testing.T, result.Forecast)
}

func snapshotOf(t testing.TB, cluster ...objects) *snapshot.Snapshot {
	t.Helper()
	all := slices.Concat(cluster...)
	for i := range all {
		all[i] = all[i].DeepCopyObject()
	}
	snap, err := snapshot.FromObjects(all...)
	must(t, err)
	return snap
}

func runSituations(t *testing.T, situations []situation) {
	t.Parallel()
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			snap, change, options := snapshotOf(t, s.cluster...), forecast.Change{Apply: manifests(t, s.apply...)}, forecast.Options{}
			if s.dump != "" {
				var err error
				snap, err = snapshot.Load("testdata/clouds/" + s.dump + ".yaml")
				must(t, err)
			}
			if s.adjust != nil {
				s.adjust(snap, &change, &options)
			}
			all, err := forecast.Run(t.Context(), snap, change, options)
			must(t, err)
			var got result.Forecast
			if n := len(all.Workloads); n > 0 {
				got = all.Workloads[n-1]
			}
			if got.Verdict != s.want || !strings.Contains(got.Reason+strings.Join(slices.Concat(got.Notes, all.Notes), " "), s.says) {
				t.Fatalf("want %q saying %q, got %q: %s %q", s.want, s.says, got.Verdict, got.Reason, got.Notes)
			}
			for _, remedy := range s.remedies {
				if !strings.Contains(strings.Join(got.Remedies, "\n"), remedy) {
					t.Errorf("no remedy says %q: %q", remedy, got.Remedies)
				}
			}
			if s.check != nil {
				s.check(t, got)
			}
		})
	}
}
