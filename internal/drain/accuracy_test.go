package drain_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/audit"
	"github.com/berth-k8s/berth/internal/drain"
	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/oracle"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/sandboxtest"
)

const (
	sideBySide = 16
	// stuckAfter outlasts the scheduler's longest backoff and two of kubectl's retries.
	// What is forecast to finish gets patience. That outlasts the two minutes for which a
	// budget counts a StatefulSet's pod as evicted, if it is back before the controller looks.
	stuckAfter = 13 * time.Second
	patience   = 150 * time.Second
)

// scenario is a random cluster in which a drain only just finishes, or only just fails to.
type scenario struct {
	*lab
	*rand.Rand
	web app
	// others are made before web, and afterwards follows it.
	others     []app
	afterwards []func()
	// shared is the selector of web's budget, and guarded the chance that it has one.
	shared  string
	guarded int
}

func pick[T any](s *scenario, choices ...T) T { return choices[s.IntN(len(choices))] }

var themes = []func(*scenario){
	func(*scenario) {},
	(*scenario).capacity, (*scenario).repulsion, (*scenario).spread, (*scenario).volumes, (*scenario).unready,
	(*scenario).twoBudgets, (*scenario).noScale, (*scenario).rival, (*scenario).quota, (*scenario).missing, (*scenario).priority, (*scenario).stuckRollout,
}

func newScenario(t *testing.T, seed int) *scenario {
	rng := rand.New(rand.NewPCG(uint64(seed), 22))
	s := &scenario{Rand: rng, lab: newLab(t, 2+rng.IntN(3), 1+rng.IntN(3)), shared: "app: web", guarded: 85}
	s.web = app{kind: pick(s, "Deployment", "Deployment", "StatefulSet"), name: "web", labels: "tier: front", replicas: 1 + s.IntN(4)}
	s.web.annotations = fmt.Sprintf("sandbox.berth.dev/start-delay: %s, sandbox.berth.dev/termination-delay: %s, ", pick(s, "0s", "500ms"), pick(s, "0s", "0s", "1s"))
	themes[seed%len(themes)](s)
	if s.web.kind == "StatefulSet" {
		s.web.spec += "podManagementPolicy: " + pick(s, "OrderedReady", "Parallel")
	}
	for _, a := range append(s.others, s.web) {
		s.run(a)
	}
	for _, do := range s.afterwards {
		do()
	}
	if n := s.web.replicas; s.IntN(100) < s.guarded {
		limit := pick(s, "maxUnavailable: 1", "maxUnavailable: 1", "maxUnavailable: 1", "maxUnavailable: 2", "maxUnavailable: 0", "maxUnavailable: 10%", "maxUnavailable: 50%",
			"minAvailable: 1", fmt.Sprint("minAvailable: ", n-1), fmt.Sprint("minAvailable: ", n-1), fmt.Sprint("minAvailable: ", n), "minAvailable: 50%", "minAvailable: 67%")
		s.budget("web", s.shared, limit+pick(s, "", "", ", unhealthyPodEvictionPolicy: AlwaysAllow"))
	}
	return s
}

func (s *scenario) capacity() {
	size := pick(s, 600, 900, 1100)
	s.web.cpu, s.web.replicas = fmt.Sprint(size, "m"), max(1, 2000/size*(len(s.nodes)-1)+s.IntN(4)-1)
}

func (s *scenario) repulsion() {
	s.web.pod, s.web.replicas = repelling("web", corev1.LabelHostname), len(s.nodes)-s.IntN(2)
	if s.IntN(4) == 0 {
		s.web.pod, s.web.replicas = repelling("web", corev1.LabelTopologyZone), 1+s.IntN(2)
	}
}

func (s *scenario) spread() {
	s.web.replicas = len(s.nodes) + s.IntN(3) - 1
	s.web.pod = fmt.Sprintf("topologySpreadConstraints: [{maxSkew: %d, topologyKey: %s, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: %s, labelSelector: {matchLabels: {app: web}}}]",
		1+s.IntN(2), pick(s, corev1.LabelHostname, corev1.LabelTopologyZone), pick(s, "Ignore", "Ignore", "Honor"))
}

func (s *scenario) volumes() {
	s.web.kind, s.web.cpu = "StatefulSet", pick(s, "100m", "900m")
	s.web.spec = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}], "
}

func (s *scenario) unready() {
	const failure = "sandbox.berth.dev/failure"
	// A pod that has only just turned unready may recover, for all that a forecast knows.
	s.age = pick(s, 0, time.Hour, time.Hour)
	if s.web.replicas++; s.IntN(3) == 0 {
		s.web.kind, s.web.annotations = "Deployment", failure+": never-ready"
		return
	}
	s.afterwards = append(s.afterwards, func() {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"never-ready"}}}`, failure)
		_, err := s.Client.CoreV1().Pods(s.name).Patch(s.Context(), pick(s, s.podsOf("web")...).Name, types.MergePatchType, patch, metav1.PatchOptions{})
		must(s, err)
		s.reaches(patience, func() bool { return s.ready("web") < s.web.replicas })
	})
}

func (s *scenario) stuckRollout() {
	s.web.replicas, s.age = s.web.replicas+1, time.Hour
	s.afterwards = append(s.afterwards, func() {
		patch := `{"spec":{"template":{"metadata":{"annotations":{"sandbox.berth.dev/failure":"never-ready"}}}}}`
		must(s, s.kubectl(s.Context(), "patch", s.web.kind+"/web", "-p", patch).Run())
		s.reaches(patience, func() bool {
			return slices.ContainsFunc(s.podsOf("web"), func(p *corev1.Pod) bool { return p.Annotations["sandbox.berth.dev/failure"] != "" })
		})
		s.reaches(3*time.Second, func() bool { return false })
	})
}

func (s *scenario) twoBudgets() {
	s.guarded = 60
	s.afterwards = append(s.afterwards, func() { s.budget("front", "tier: front", "maxUnavailable: 100%") })
}

func (s *scenario) noScale() {
	s.shared = "tier: front"
	s.others = append(s.others, pick(s,
		app{kind: "DaemonSet", name: "agent", labels: s.shared, replicas: len(s.nodes)},
		app{kind: "Pod", name: "bare", labels: s.shared, replicas: 1},
		app{kind: "Job", name: "job", labels: s.shared, replicas: 1, annotations: "sandbox.berth.dev/run-time: 1h", pod: "restartPolicy: Never"},
	))
}

func (s *scenario) rival() {
	s.web.cpu, s.shared = "900m", pick(s, "app: web", "tier: front")
	others := 1 + s.IntN(len(s.nodes))
	s.web.replicas = max(1, 2*(len(s.nodes)-1)+s.IntN(3)-1-others)
	s.others = append(s.others, app{name: "api", labels: "tier: front", cpu: "900m", replicas: others})
}

func (s *scenario) quota() {
	s.afterwards = append(s.afterwards, func() {
		s.create(fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: %d}}}", s.web.replicas+1-s.IntN(3)))
		sandboxtest.Eventually(s, func() error {
			q, err := s.Client.CoreV1().ResourceQuotas(s.name).Get(s.Context(), "pods", metav1.GetOptions{})
			if err == nil && len(q.Status.Used) == 0 {
				return errors.New("the quota has no status")
			}
			return err
		})
	})
}

func (s *scenario) missing() {
	s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}", "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}")
	s.web.pod = `serviceAccountName: web, initContainers: [{name: init, image: "init:1", envFrom: [{configMapRef: {name: web}}]}]`
	remove := pick(s, s.Client.CoreV1().ServiceAccounts(s.name).Delete, s.Client.CoreV1().ConfigMaps(s.name).Delete)
	s.afterwards = append(s.afterwards, func() { must(s, remove(s.Context(), "web", metav1.DeleteOptions{})) })
}

func (s *scenario) priority() {
	s.create("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $LAB}, value: 1000, preemptionPolicy: " + pick(s, "PreemptLowerPriority", "PreemptLowerPriority", "Never") + "}")
	s.web.cpu, s.web.pod, s.web.replicas = "900m", "priorityClassName: $LAB", len(s.nodes)
	s.others = append(s.others, app{name: "filler", cpu: "1", replicas: len(s.nodes), pod: repelling("filler", corev1.LabelHostname)})
}

// score counts answers by what then really happened.
type score struct {
	sync.Mutex
	answers map[string]int
}

func (s *score) count(answer string) {
	s.Lock()
	defer s.Unlock()
	s.answers[answer]++
}

// compare runs so many scenarios side by side. BERTH_ACCURACY sets how many, and BERTH_ACCURACY_SEED the first.
func compare(t *testing.T, first, few, many int, try func(*scenario, *score)) (*score, int) {
	oracle.Path(t, "kubectl")
	total := few
	if sandboxtest.Long() {
		total = many
	}
	if n, err := strconv.Atoi(os.Getenv("BERTH_ACCURACY")); err == nil {
		total = n
	}
	if n, err := strconv.Atoi(os.Getenv("BERTH_ACCURACY_SEED")); err == nil {
		first = n
	}
	results, slots := &score{answers: map[string]int{}}, make(chan struct{}, sideBySide)
	var group sync.WaitGroup
	for seed := first; seed < first+total; seed++ {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { try(newScenario(t, seed), results) })
		})
	}
	group.Wait()
	t.Logf("%d scenarios, by answer/outcome: %v", total, results.answers)
	return results, total
}

// TestDrainAccuracy forecasts a drain, and then has kubectl do it.
func TestDrainAccuracy(t *testing.T) {
	t.Parallel()
	results, total := compare(t, 1, 4, 168, (*scenario).tryDrain)
	if hedges := results.answers["hedges"]; total >= 100 && hedges*10 > total {
		t.Errorf("%d of %d answers are hedges, which is more than one in ten", hedges, total)
	}
}

func (s *scenario) tryDrain(results *score) {
	nodes := []string{cmp.Or(pick(s, s.podsOf("web")...).Spec.NodeName, s.nodes[0])}
	rolling := s.IntN(5) == 0
	if other := pick(s, s.nodes...); rolling {
		nodes = s.nodes
	} else if len(s.nodes) > 2 && other != nodes[0] && s.IntN(2) == 0 {
		nodes = append(nodes, other)
	}
	plan := s.plan(drain.Request{Rolling: rolling}, nodes...)
	before, start := map[string]int{}, s.state()
	for _, a := range append(s.others, s.web) {
		if a.kind != "Pod" && a.kind != "Job" {
			before[a.name] = s.ready(a.name)
		}
	}
	restored := func() bool {
		for name, ready := range before {
			if s.ready(name) < ready {
				return false
			}
		}
		return true
	}
	strands := slices.ContainsFunc(plan.Impact, func(i result.DrainImpact) bool { return i.Effect == result.Stranded })
	expected := plan.Verdict == result.Completes
	finished, whole := true, true
	if !rolling {
		finished = s.kubectlDrains(expected, nodes...)
		whole = finished && s.becomes(expected && !strands, restored)
	}
	for i := 0; rolling && finished && i < len(nodes); i++ {
		if finished = s.kubectlDrains(expected, plan.Nodes[i]); finished {
			s.cordon(plan.Nodes[i], false)
			whole = s.becomes(expected && !strands && whole, restored) && whole
		}
	}

	outcome := "stuck"
	if finished && whole {
		outcome = "finished"
	} else if finished {
		outcome = "stranded"
	}
	answer := string(plan.Verdict)
	if expected && strands {
		answer += "+stranded"
	} else if !expected && plan.Verdict != result.Wedges {
		results.count("hedges")
	}
	results.count(answer + "/" + outcome)
	if expected && (!finished || whole == strands) || plan.Verdict == result.Wedges && finished {
		s.Errorf("draining %v (rolling: %t): the forecast was %s, and it %s\n%+v\nbefore:\n%s\nafter:\n%s\n%s",
			plan.Nodes, rolling, answer, outcome, plan.Impact, start, s.state(), strings.Join(s.applied, "\n"))
	}
}

// becomes reports whether done comes true.
func (s *scenario) becomes(expected bool, done func() bool) bool {
	// A pod that has been evicted may not yet show as that.
	settled := func() bool { return done() && !s.reaches(time.Second, func() bool { return !done() }) }
	return s.reaches(stuckAfter, settled) || expected && s.reaches(patience, settled)
}

// kubectlDrains reports whether kubectl drain finishes.
func (s *scenario) kubectlDrains(expected bool, nodes ...string) bool {
	ctx, stop := context.WithCancel(s.Context())
	defer stop()
	var output bytes.Buffer
	cmd := s.kubectl(ctx, append([]string{"drain", "--ignore-daemonsets", "--force"}, nodes...)...)
	cmd.Stdout, cmd.Stderr = &output, &output
	must(s, cmd.Start())
	var err error
	exited := make(chan struct{})
	go func() {
		err = cmd.Wait()
		close(exited)
	}()
	hasExited := func() bool {
		select {
		case <-exited:
			return true
		default:
			return false
		}
	}
	// The clock starts once kubectl has.
	sandboxtest.Eventually(s, func() error {
		node, err := s.Client.CoreV1().Nodes().Get(s.Context(), nodes[0], metav1.GetOptions{})
		if err == nil && !node.Spec.Unschedulable && !hasExited() {
			return errors.New("kubectl has not cordoned the node")
		}
		return err
	})
	ended := s.reaches(stuckAfter, hasExited) || expected && s.reaches(patience, hasExited)
	stop()
	if <-exited; ended && err != nil && !strings.Contains(output.String(), "more than one PodDisruptionBudget") {
		s.Fatalf("kubectl drain: %v\n%s", err, &output)
	}
	return ended && err == nil
}

// TestAuditAccuracy makes each of an audit's errors happen. With none, it tries a restart or a rollout.
func TestAuditAccuracy(t *testing.T) {
	t.Parallel()
	compare(t, 1008, 3, 60, (*scenario).tryAudit)
}

func (s *scenario) tryAudit(results *score) {
	found, err := audit.Run(s.Context(), s.berth, s.snapshot(), s.name, forecast.Options{})
	must(s, err)
	errs := slices.DeleteFunc(slices.Clone(found.Findings), func(f result.AuditFinding) bool {
		return f.Severity != "error" || f.Rule != audit.BlocksDrain && !strings.HasSuffix(f.Object, "/web")
	})
	rule, start := pick(s, audit.RolloutWedges, audit.CannotRestart), s.state()
	var finding result.AuditFinding
	if len(errs) > 0 {
		finding = pick(s, errs...)
		rule = finding.Rule
	} else if len(found.Notes) > 0 || s.ready("web") < max(s.web.replicas, len(s.podsOf("web"))) {
		// A template whose pods never become ready is no matter of placement.
		results.count("not tried")
		return
	}
	fine, old := len(errs) == 0, s.podsOf("web")
	var worked bool
	switch rule {
	case audit.BlocksDrain:
		i := slices.IndexFunc(s.nodes, func(node string) bool { return strings.Contains(finding.Headline, node+" ") })
		worked = s.kubectlDrains(false, s.nodes[i])
	case audit.RolloutWedges:
		must(s, s.kubectl(s.Context(), "set", "image", s.web.kind+"/web", "app=app:2").Run())
		worked = s.becomes(fine, func() bool {
			return s.ready("web") == s.web.replicas && !slices.ContainsFunc(s.podsOf("web"), func(p *corev1.Pod) bool { return p.Spec.Containers[0].Image != "app:2" })
		})
	case audit.CannotRestart:
		must(s, s.Client.CoreV1().Pods(s.name).Delete(s.Context(), old[len(old)-1].Name, metav1.DeleteOptions{}))
		worked = s.becomes(fine, func() bool {
			return s.ready("web") == s.web.replicas && !slices.ContainsFunc(s.podsOf("web"), func(p *corev1.Pod) bool { return p.UID == old[len(old)-1].UID })
		})
	}
	results.count(fmt.Sprintf("%s found %t/worked %t", rule, !fine, worked))
	if worked != fine {
		s.Errorf("%s: found %t, and worked %t\n%+v\nbefore:\n%s\nafter:\n%s\n%s", rule, !fine, worked, found.Findings, start, s.state(), strings.Join(s.applied, "\n"))
	}
}
