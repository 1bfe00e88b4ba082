package drain_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/audit"
	"github.com/berth-k8s/berth/internal/drain"
	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/forecast/evict"
	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/shell"
)

// wantNodes checks which nodes are cordoned, and whether any still has a drain's mark.
func (l *lab) wantNodes(marked bool, cordoned ...string) {
	l.Helper()
	nodes, err := l.Client.CoreV1().Nodes().List(l.Context(), metav1.ListOptions{LabelSelector: "lab=" + l.name})
	must(l, err)
	for _, node := range nodes.Items {
		if node.Spec.Unschedulable != slices.Contains(cordoned, node.Name) || !marked && node.Annotations["berth.dev/drain"] != "" {
			l.Errorf("%s: cordoned %t, with annotations %v", node.Name, node.Spec.Unschedulable, node.Annotations)
		}
	}
}

// livePods asks the server, where podsOf may lag.
func (l *lab) livePods(name string) []corev1.Pod {
	pods, err := l.Client.CoreV1().Pods(l.name).List(l.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
	must(l, err)
	return slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
}

// watchFloor returns a function that gives the fewest pods that were ready until it was called.
func (l *lab) watchFloor(name string) func() int {
	options := metav1.ListOptions{LabelSelector: "app=" + name}
	pods, err := l.Client.CoreV1().Pods(l.name).List(l.Context(), options)
	must(l, err)
	options.ResourceVersion = pods.ResourceVersion
	events, err := l.Client.CoreV1().Pods(l.name).Watch(l.Context(), options)
	must(l, err)
	up, floor := sets.New[types.UID](), make(chan int)
	for _, p := range pods.Items {
		up.Insert(p.UID)
	}
	go func() {
		fewest := up.Len()
		for event := range events.ResultChan() {
			if p, ok := event.Object.(*corev1.Pod); ok && isUp(p) && event.Type != "DELETED" {
				up.Insert(p.UID)
			} else if ok {
				fewest = min(fewest, up.Delete(p.UID).Len())
			}
		}
		floor <- fewest
	}()
	return func() int {
		events.Stop()
		return <-floor
	}
}

func TestOnePodStaysUpUnderAnAutoscaler(t *testing.T) {
	t.Parallel()
	l := newLab(t, 2, 1)
	l.run(app{name: "web", replicas: 1, annotations: "sandbox.berth.dev/start-delay: 1s"})
	l.create("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}")
	l.budget("web", "app: web", "maxUnavailable: 1")
	node, floor := l.podsOf("web")[0].Spec.NodeName, l.watchFloor("web")
	plan := l.plan(drain.Request{}, node)
	if len(plan.Impact) != 1 || plan.Impact[0].Effect != result.Moves || !plan.Impact[0].StartsFirst {
		t.Fatalf("the impact is %+v", plan.Impact)
	}
	must(t, plan.Run(t.Context(), l.berth, nil))

	web, err := l.Client.AppsV1().Deployments(l.name).Get(t.Context(), "web", metav1.GetOptions{})
	must(t, err)
	if pods := l.livePods("web"); len(pods) != 1 || !isUp(&pods[0]) || pods[0].Spec.NodeName == node || web.Generation != 1 {
		t.Errorf("at generation %d, it has:\n%s", web.Generation, l.state())
	}
	if fewest := floor(); fewest != 1 {
		t.Errorf("%d pods were ready at one time", fewest)
	}
	l.wantNodes(false, node)
}

func TestAReplacementThatFailsLeavesTheOldPod(t *testing.T) {
	t.Parallel()
	l := newLab(t, 2, 1)
	l.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {level: info}}")
	l.run(app{name: "web", replicas: 1, pod: `initContainers: [{name: init, image: "init:1", env: [{name: LEVEL, valueFrom: {configMapKeyRef: {name: web, key: level}}}]}]`})
	old := l.podsOf("web")[0]
	setData := func(data string) {
		_, err := l.Client.CoreV1().ConfigMaps(l.name).Patch(t.Context(), "web", types.MergePatchType, []byte(`{"data":{"level":`+data+`}}`), metav1.PatchOptions{})
		must(t, err)
	}
	setData("null")

	// An interrupt gives the pod back to its ReplicaSet.
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var held corev1.Pod
	err := l.plan(drain.Request{}, old.Spec.NodeName).Run(ctx, l.berth, func(e progress.Event) {
		if strings.Contains(e.Message, "CreateContainerConfigError") {
			held = l.livePods("web")[slices.IndexFunc(l.livePods("web"), func(p corev1.Pod) bool { return p.UID == old.UID })]
			interrupt()
		}
	})
	if err == nil || !evict.IsReplaced(&held) {
		t.Fatalf("the drain ended with %v", err)
	}
	if !l.reaches(patience, func() bool {
		pods := l.podsOf("web")
		return len(pods) == 1 && pods[0].UID == old.UID && !evict.IsReplaced(pods[0])
	}) {
		t.Fatalf("it has:\n%s", l.state())
	}

	// A kill would have left it as it was held, and the same command goes on from there.
	setData(`"info"`)
	pod := l.livePods("web")[0]
	pod.OwnerReferences = held.OwnerReferences
	_, err = l.Client.CoreV1().Pods(l.name).Update(t.Context(), &pod, metav1.UpdateOptions{})
	must(t, err)
	floor := l.watchFloor("web")
	must(t, l.plan(drain.Request{}, old.Spec.NodeName).Run(t.Context(), l.berth, nil))
	if pods := l.livePods("web"); len(pods) != 1 || pods[0].UID == old.UID || !isUp(&pods[0]) || floor() < 1 {
		t.Errorf("it has:\n%s", l.state())
	}
}

func TestRollingGoesOnAfterAFailedCommand(t *testing.T) {
	t.Parallel()
	l := newLab(t, 4, 1)
	l.cordon(l.nodes[3], true)
	// Each new pod fits only once its own node is back.
	l.run(app{name: "web", replicas: 3, pod: repelling("web", corev1.LabelHostname)})
	l.budget("web", "app: web", "maxUnavailable: 1")
	floor, dir := l.watchFloor("web"), t.TempDir()
	request := drain.Request{Rolling: true, Exec: "cd " + shell.Join(dir) + ` && echo $BERTH_NODE >> log && { test $BERTH_NODE != ` + l.nodes[1] + " || test -e mended; }"}

	plan := l.plan(request, l.nodes...)
	if err := plan.Run(t.Context(), l.berth, nil); err == nil || plan.Verdict != result.Completes || !slices.Equal(plan.Cordoned, []string{l.nodes[1], l.nodes[3]}) {
		t.Fatalf("the verdict was %s, and it ended with %v, leaving %v cordoned", plan.Verdict, err, plan.Cordoned)
	}
	l.wantNodes(true, l.nodes[1], l.nodes[3])

	// Long afterwards, the same command would be the next upgrade.
	node, err := l.Client.CoreV1().Nodes().Get(t.Context(), l.nodes[0], metav1.GetOptions{})
	must(t, err)
	setMark := func(mark string) {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"berth.dev/drain":%q}}}`, mark)
		_, err := l.Client.CoreV1().Nodes().Patch(t.Context(), node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		must(t, err)
	}
	setMark(regexp.MustCompile(`"finished":"\d+`).ReplaceAllString(node.Annotations["berth.dev/drain"], `"finished":"2001`))
	if later := l.plan(request, l.nodes...); !slices.Contains(later.Nodes, node.Name) {
		t.Errorf("it would take only %v", later.Nodes)
	}
	setMark(node.Annotations["berth.dev/drain"])

	must(t, os.WriteFile(filepath.Join(dir, "mended"), nil, 0o600))
	plan = l.plan(request, l.nodes...)
	if err := plan.Run(t.Context(), l.berth, nil); err != nil || plan.Refused {
		t.Fatalf("the second run, refused with %v, ended with %v", plan.Refusals, err)
	}
	l.wantNodes(false, l.nodes[3])
	log, err := os.ReadFile(filepath.Join(dir, "log"))
	must(t, err)
	if want := slices.Insert(slices.Clone(l.nodes), 1, l.nodes[1]); !slices.Equal(strings.Fields(string(log)), want) {
		t.Errorf("the command ran for:\n%s", log)
	}
	if fewest := floor(); fewest != 2 || slices.ContainsFunc(l.livePods("web"), func(p corev1.Pod) bool { return !isUp(&p) }) {
		t.Errorf("the floor was %d, and it has:\n%s", fewest, l.state())
	}
}

func TestATimeoutNamesTheBudget(t *testing.T) {
	t.Parallel()
	l := newLab(t, 2, 1)
	l.run(app{name: "web", replicas: 1})
	l.budget("strict", "app: web", "minAvailable: 1")
	node := l.podsOf("web")[0].Spec.NodeName
	if plan := l.plan(drain.Request{}, node); plan.Verdict != result.Wedges || !plan.Refused {
		t.Fatalf("the plan is %+v", plan.Drain)
	}
	// A busy machine may need longer to get as far as the refusal.
	for timeout := time.Second; ; timeout *= 4 {
		plan := l.plan(drain.Request{IgnoreForecast: true, Timeout: timeout}, node)
		err := plan.Run(t.Context(), l.berth, nil)
		if err == nil || plan.Refused || timeout > time.Minute || !slices.Equal(plan.Cordoned, []string{node}) {
			t.Fatalf("it ended with %v, leaving %v cordoned", err, plan.Cordoned)
		}
		if strings.Contains(err.Error(), "disruption budget strict") {
			break
		}
	}

	// The mark that this has left says nothing of a later cordon by hand.
	l.cordon(node, false)
	l.cordon(node, true)
	must(t, l.Client.PolicyV1().PodDisruptionBudgets(l.name).Delete(t.Context(), "strict", metav1.DeleteOptions{}))
	must(t, l.plan(drain.Request{Rolling: true}, node).Run(t.Context(), l.berth, nil))
	l.wantNodes(false, node)
}

func TestAPodThatToleratesTheCordonIsEvictedOnce(t *testing.T) {
	t.Parallel()
	l := newLab(t, 1, 1)
	l.run(app{name: "web", replicas: 2, pod: "tolerations: [{operator: Exists}]"})
	plan := l.plan(drain.Request{IgnoreForecast: true}, l.nodes[0])
	evictions := make(chan string, 100)
	must(t, plan.Run(t.Context(), l.berth, func(e progress.Event) {
		if strings.HasPrefix(e.Message, "evicted") {
			evictions <- e.Message
		}
	}))
	if plan.Impact[0].Effect != result.Stranded || len(evictions) != 2 {
		t.Errorf("after %d evictions, the impact is %+v", len(evictions), plan.Impact)
	}
}

func TestAuditJudgesAPolicyOnTheWholeTemplate(t *testing.T) {
	t.Parallel()
	l := newLab(t, 2, 1)
	// A snapshot keeps no hostname, and so cannot tell these two apart.
	l.run(app{name: "web", replicas: 2})
	l.run(app{name: "api", replicas: 2, pod: "hostname: api"})
	snap := l.snapshot()
	policies := sketch{others: []string{
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: named}, spec: {failurePolicy: Fail,
			matchConstraints: {namespaceSelector: {}, objectSelector: {}, resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
			validations: [{expression: has(object.spec.hostname)}]}}`,
		"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: named}, spec: {policyName: named, validationActions: [Deny]}}",
		// A webhook that has let the running pods in leaves nothing in doubt.
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard},
			webhooks: [{name: guard.example.com, rules: [{operations: [CREATE], apiGroups: ["*"], apiVersions: [v1], resources: [pods, replicasets]}]}]}`,
	}}.snapshot(t)
	snap.ValidatingPolicies, snap.ValidatingBindings, snap.ValidatingWebhooks = policies.ValidatingPolicies, policies.ValidatingBindings, policies.ValidatingWebhooks
	found, err := audit.Run(t.Context(), l.berth, snap, l.name, forecast.Options{})
	must(t, err)
	errs := slices.DeleteFunc(found.Findings, func(f result.AuditFinding) bool { return f.Severity != "error" })
	if len(errs) != 1 || errs[0].Rule != audit.CannotRestart || !strings.HasSuffix(errs[0].Object, "/web") || strings.Contains(fmt.Sprint(found.Notes), audit.CannotRestart) {
		t.Errorf("got %+v %q", errs, found.Notes)
	}
}
