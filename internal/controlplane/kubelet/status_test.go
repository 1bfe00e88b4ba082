package kubelet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func testPod(policy corev1.RestartPolicy, annotations ...string) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: policy, Containers: []corev1.Container{{Name: "app", Image: "app:1"}}}}
	for pair := range slices.Chunk(annotations, 2) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, pair[0], pair[1])
	}
	return pod
}

func ofJob(pod *corev1.Pod) *corev1.Pod {
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Controller: new(true)}}
	return pod
}

func withInit(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.InitContainers = []corev1.Container{{Name: "setup"}, {Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	return pod
}

func summary(status corev1.PodStatus) string {
	parts := []string{string(status.Phase)}
	if hasCondition(status, corev1.PodReady) {
		parts = append(parts, "ready")
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		state := "Running"
		switch {
		case c.State.Waiting != nil:
			state = c.State.Waiting.Reason
		case c.State.Terminated != nil:
			state = c.State.Terminated.Reason
		}
		if c.RestartCount > 0 {
			state += fmt.Sprintf("(%d)", c.RestartCount)
		}
		parts = append(parts, c.Name+"="+state)
	}
	return strings.Join(parts, " ")
}

// timeline plays the pod's first ten seconds, waking only when a round asks to.
func timeline(t *testing.T, pod *corev1.Pod) []string {
	t.Helper()
	script, err := readScript(pod)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	remembered := memory{}
	for elapsed := time.Duration(0); elapsed < 10*time.Second; {
		r := &round{pod: pod, script: script, memory: remembered, now: epoch.Add(elapsed)}
		pod.Status = r.live()
		lines = append(lines, fmt.Sprintf("%s %s", elapsed, summary(pod.Status)))
		if podutil.IsPodPhaseTerminal(pod.Status.Phase) {
			break
		}
		if again := r.live(); !equality.Semantic.DeepEqual(again, pod.Status) {
			t.Errorf("at %s, a second round would write again", elapsed)
		}
		if r.again == 0 {
			break
		}
		elapsed += r.again
	}
	return lines
}

func TestPodTimelines(t *testing.T) {
	const always, never, onFailure = corev1.RestartPolicyAlways, corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure
	for name, test := range map[string]struct {
		pod  *corev1.Pod
		want []string
	}{
		"server": {testPod(always), []string{"0s Running ready app=Running"}},
		"start delay": {testPod(always, startDelayAnnotation, "1500ms"),
			[]string{"0s Pending app=ContainerCreating", "1.5s Running ready app=Running"}},
		"init containers": {withInit(testPod(always)), []string{"0s Running ready setup=Completed proxy=Running app=Running"}},
		"never ready":     {testPod(always, failureAnnotation, "never-ready"), []string{"0s Running app=Running"}},
		"image pull": {testPod(always, failureAnnotation, "image-pull", countAnnotation, "2"), []string{
			"0s Pending app=ErrImagePull", "300ms Pending app=ImagePullBackOff", "1s Pending app=ErrImagePull", "1.3s Pending app=ImagePullBackOff",
			"3s Running ready app=Running",
		}},
		"crash loop": {testPod(always, failureAnnotation, "crash-loop", countAnnotation, "3"), []string{
			"0s Running app=Error", "300ms Running app=Error(1)", "600ms Running app=CrashLoopBackOff(1)",
			"1.3s Running app=Error(2)", "1.6s Running app=CrashLoopBackOff(2)", "3.3s Running ready app=Running(3)",
		}},
		"ready between crashes": {testPod(always, failureAnnotation, "oom-kill", crashAfterAnnotation, "4s"), []string{
			"0s Running ready app=Running", "4s Running app=OOMKilled", "4.3s Running ready app=Running(1)", "8.3s Running app=OOMKilled(1)",
			"8.6s Running app=CrashLoopBackOff(1)", "9.3s Running ready app=Running(2)",
		}},
		"failed init container": {withInit(testPod(never, failureAnnotation, "crash-loop", containerAnnotation, "setup")),
			[]string{"0s Failed setup=Error proxy=PodInitializing app=PodInitializing"}},
		"job":              {ofJob(testPod(onFailure)), []string{"0s Running app=Completed", "1ms Succeeded app=Completed"}},
		"job with sidecar": {withInit(ofJob(testPod(never))), []string{"0s Running setup=Completed proxy=Running app=Completed", "1ms Succeeded setup=Completed proxy=Completed app=Completed"}},
		"slow job": {ofJob(testPod(never, runTimeAnnotation, "4s")),
			[]string{"0s Running ready app=Running", "4s Running app=Completed", "4.001s Succeeded app=Completed"}},
		"failing job": {ofJob(testPod(never, failureAnnotation, "crash-loop")), []string{"0s Running app=Error", "1ms Failed app=Error"}},
		"helm hook":   {testPod(never, "helm.sh/hook", "test"), []string{"0s Running app=Completed", "1ms Succeeded app=Completed"}},
		"bare pod":    {testPod(never), []string{"0s Running ready app=Running"}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := timeline(t, test.pod); !slices.Equal(got, test.want) {
				t.Errorf("got  %q\nwant %q", got, test.want)
			}
		})
	}
}

func TestReadinessGateAndTransitionTimes(t *testing.T) {
	pod := testPod(corev1.RestartPolicyAlways)
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/registered"}}
	if got := timeline(t, pod); !slices.Equal(got, []string{"0s Running app=Running"}) {
		t.Fatalf("before the gate opens: %q", got)
	}
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: "example.com/registered", Status: corev1.ConditionTrue})
	later := epoch.Add(time.Minute)
	status := (&round{pod: pod, memory: memory{}, now: later}).live()
	want := map[corev1.PodConditionType]time.Time{corev1.PodReady: later, corev1.ContainersReady: epoch}
	for _, c := range status.Conditions {
		if at, ok := want[c.Type]; ok && (c.Status != corev1.ConditionTrue || !c.LastTransitionTime.Time.Equal(at)) {
			t.Errorf("%s is %s since %s, want True since %s", c.Type, c.Status, c.LastTransitionTime, at)
		}
	}
}

func TestMistypedAnnotations(t *testing.T) {
	for annotation, value := range map[string]string{
		startDelayAnnotation: "2", terminationDelayAnnotation: "-1s", failureAnnotation: "crashloop", containerAnnotation: "web", countAnnotation: "0",
	} {
		if _, err := readScript(testPod(corev1.RestartPolicyAlways, annotation, value)); err == nil || !strings.Contains(err.Error(), annotation) {
			t.Errorf("%s=%s: %v", annotation, value, err)
		}
	}
}

func TestZoneNames(t *testing.T) {
	for index, want := range map[int]string{0: "a", 25: "z", 26: "aa", 53: "bb", 702: "aaa"} {
		if got := zoneName(index); got != want {
			t.Errorf("zoneName(%d) = %q, want %q", index, got, want)
		}
	}
}
