package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/snapshot"
)

type drawer struct{ *rand.Rand }

func (d drawer) one(choices ...string) string { return choices[d.IntN(len(choices))] }
func (d drawer) app() map[string]string {
	return map[string]string{"app": d.one("a", "b", "c", "d", "e")}
}
func (d drawer) key() string { return d.one(corev1.LabelHostname, corev1.LabelTopologyZone) }

func (d drawer) selector() *metav1.LabelSelector {
	switch d.IntN(12) {
	case 0:
		return nil
	case 1:
		return &metav1.LabelSelector{}
	case 2:
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: "NotIn", Values: []string{"a", "b", "c"}}}}
	}
	return &metav1.LabelSelector{MatchLabels: d.app()}
}

func (d drawer) term() corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{LabelSelector: d.selector(), TopologyKey: d.key()}
	switch d.IntN(6) {
	case 0:
		term.Namespaces = []string{"x", "y"}
	case 1:
		term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "y"}}
	}
	return term
}

func (d drawer) pod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: d.one("x", "y"), Name: name, Labels: d.app()}}
	pod.Spec.Priority = new(int32(d.IntN(3)))
	pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{"cpu": resource.MustParse(d.one("100m", "500m", "1"))},
	}}}
	required, preferred := []corev1.PodAffinityTerm{d.term()}, []corev1.WeightedPodAffinityTerm{{Weight: 50, PodAffinityTerm: d.term()}}
	switch d.IntN(10) {
	case 0:
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	case 1:
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: preferred}}
	case 2:
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	case 3:
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: preferred}}
	case 4, 5:
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: d.key(), LabelSelector: d.selector(),
			WhenUnsatisfiable: corev1.UnsatisfiableConstraintAction(d.one("DoNotSchedule", "ScheduleAnyway")),
		}}
	}
	return pod
}

func (d drawer) cluster() *snapshot.Snapshot {
	snap := &snapshot.Snapshot{}
	for _, name := range []string{"x", "y"} {
		snap.Namespaces = append(snap.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}}})
		snap.Services = append(snap.Services, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "s"}, Spec: corev1.ServiceSpec{Selector: d.app()}})
	}
	for i := range 6 {
		name := fmt.Sprint("n", i)
		snap.Nodes = append(snap.Nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: d.one("a", "b", "c")}},
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("3"), "pods": resource.MustParse("6")}},
		})
		for j := range d.IntN(6) {
			pod := d.pod(fmt.Sprint("p", i, "-", j))
			if last := len(snap.Pods) - 1; last >= 0 && d.IntN(2) == 0 {
				// A replica of the last pod, which may have been resized.
				pod.Namespace, pod.Spec = snap.Pods[last].Namespace, snap.Pods[last].Spec
				if d.IntN(3) == 0 {
					pod.Status.ContainerStatuses = []corev1.ContainerStatus{{AllocatedResources: corev1.ResourceList{"cpu": resource.MustParse("2")}}}
				}
			}
			pod.Spec.NodeName, snap.Pods = name, append(snap.Pods, pod)
		}
	}
	return snap
}

// story schedules, binds and removes pods, twice over with a reset between, and
// returns every decision. The plain way shares nothing between pods, and shows
// the plugins every one.
func story(t *testing.T, seed uint64, plain bool) (decisions []string, hidden int) {
	d := drawer{rand.New(rand.NewPCG(seed, 1))}
	snap := d.cluster()
	for i, pod := range snap.Pods {
		if plain {
			snap.Pods[i] = pod.DeepCopy()
		}
	}
	s, err := New(t.Context(), snap)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	residents := slices.Concat(s.focus.byNamespace["x"], s.focus.byNamespace["y"])
	for _, r := range residents {
		if plain {
			s.nodes.reveal(r)
		}
	}
	for i := range 8 {
		if i == 4 {
			s.Reset()
		}
		if len(snap.Pods) > 0 {
			s.Remove(snap.Pods[d.IntN(len(snap.Pods))])
		}
		pod := d.pod(fmt.Sprint("new", i))
		outcome, err := s.Schedule(pod, d.Rand)
		if err != nil {
			t.Fatal(err)
		}
		decision := fmt.Sprint(outcome.Node, outcome.Choices, outcome.Misfit)
		for _, victim := range outcome.Victims {
			decision += victim.Name
			s.Remove(victim)
		}
		decisions, pod.Spec.NodeName = append(decisions, decision), outcome.Node
		s.Bind(pod)
	}
	return decisions, len(slices.DeleteFunc(residents, func(r *resident) bool { return r.visible }))
}

func TestOnlyTheServicesThatSelectAPodSpreadIt(t *testing.T) {
	t.Parallel()
	snap := &snapshot.Snapshot{}
	for name, selector := range map[string]map[string]string{"a": {"app": "a"}, "b": {"app": "b"}, "b-front": {"app": "b", "tier": "front"}, "external": nil} {
		snap.Services = append(snap.Services, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: name}, Spec: corev1.ServiceSpec{Selector: selector}})
	}
	s, err := New(t.Context(), snap)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for _, c := range [][3]string{{"a", "front", "[app=a]"}, {"b", "front", "[app=b,tier=front]"}, {"b", "back", "[app=b]"}, {"c", "front", "[]"}} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Labels: map[string]string{"app": c[0], "tier": c[1]}}}
		s.focusOn(pod)
		if got := fmt.Sprint(s.spreadSelectors(pod)); got != c[2] {
			t.Errorf("%v spreads by %s, want %s", pod.Labels, got, c[2])
		}
	}
}

func TestHidingPodsChangesNoDecision(t *testing.T) {
	t.Parallel()
	spared := 0
	for seed := range uint64(300) {
		want, _ := story(t, seed, true)
		got, hidden := story(t, seed, false)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("seed %d (-plain +focused):\n%s", seed, diff)
		}
		spared += hidden
	}
	if spared == 0 {
		t.Error("no pod was ever hidden, so nothing was compared")
	}
}
