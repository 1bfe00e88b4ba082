package forecast_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/internal/forecast"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/snapshot"
)

func TestScaledObjectOverrides(t *testing.T) {
	keda := func(annotations, spec string) objects {
		return objects{written(`{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: web, namespace: shop, annotations: {%s}},
			spec: {scaleTargetRef: {name: web}, %s}}`, annotations, spec)}
	}
	const (
		floor, idling   = "minReplicaCount: 6", "minReplicaCount: 6, idleReplicaCount: 0"
		forced, noOut   = "autoscaling.keda.sh/force-activation: 'true'", "autoscaling.keda.sh/paused-scale-out: 'true'"
		paused, noneOff = "autoscaling.keda.sh/paused: 'true'", "autoscaling.keda.sh/paused-scale-in: 'true'"
	)
	at := func(replicas int32, more objects, nodes ...string) []objects {
		return []objects{workers(1), running(deployment("web", replicas, template("web", "1", "100m")), nodes...), {quota("pods", "3")}, more}
	}
	asleep, one := at(0, nil), at(1, nil, "n1")
	older := func(s *snapshot.Snapshot, _ *forecast.Change, _ *forecast.Options) {
		s.Gaps[snapshot.KEDAScaledObject] = snapshot.Gap{Reason: snapshot.NotRead}
	}
	runSituations(t, []situation{
		{name: "forced out of idling", cluster: asleep, apply: keda(forced, idling), want: result.Wedges, says: "at 3 of 6"},
		{name: "forced, with no floor", cluster: asleep, apply: keda(forced, ""), want: result.Completes, says: "1 new pod"},
		{name: "forced, but may not scale out", cluster: asleep, apply: keda(forced+", "+noOut, floor)},
		{name: "the floor holds when scaling out is paused", cluster: one, apply: keda(noOut, floor), want: result.Wedges},
		{name: "the ceiling holds when scaling in is", cluster: at(2, nil, "n1", "n1"), apply: keda(noneOff, "maxReplicaCount: 1"), want: result.Completes, says: "1 replica"},
		{name: "a dump does not say who paused it", cluster: at(1, keda(paused, ""), "n1"), apply: keda("", floor), want: result.Unknown, says: "ScaledObject web keeps"},
		{name: "an older snapshot", cluster: one, apply: keda("", floor), adjust: older, want: result.Wedges, says: "nobody has paused"},
		{
			name: "one outside the change holds the count", cluster: at(1, keda(paused, ""), "n1"),
			apply: objects{deployment("web", 6, template("web", "2", "100m"))}, want: result.Completes, says: "1 replica",
		},
	})
}

func TestDumpDoesNotSayWhoAddedToATemplate(t *testing.T) {
	pinned := with(oneOf("web", "1", "100m"), func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
	})
	runSituations(t, []situation{{
		name: "noted", cluster: []objects{workers(1), running(pinned, "n1")}, apply: objects{oneOf("web", "2", "100m")},
		want: result.Completes, says: "only the running workload has (tolerations)",
	}, {
		name: "and so is a difference out of sight", apply: objects{oneOf("web", "1", "100m")}, want: result.Completes, says: "only in what a snapshot leaves out",
		cluster: []objects{workers(1), running(with(oneOf("web", "1", "100m"), func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "RELOADED", Value: "now"}}
		}), "n1")},
	}})
}

func TestOnlyAnUpdateKeepsWhatOthersAdded(t *testing.T) {
	db := func(version, service, pod string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop}, spec: {serviceName: %s, selector: {matchLabels: {app: db}},
			template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:%s"}], %s}}}}`, service, version, pod)
	}
	live := &appsv1.StatefulSet{}
	must(t, yaml.Unmarshal([]byte(db("1", "db", "nodeSelector: {disk: gone}")), live))
	cluster := []objects{workers(1), running(managed(live, "kubectl-patch", `{"f:spec": {"f:template": {"f:spec": {"f:nodeSelector": {}}}}}`), "n1")}
	runSituations(t, []situation{
		{name: "updated", cluster: cluster, apply: objects{written("%s", db("2", "db", ""))}, want: result.Wedges, says: "others added: nodeSelector"},
		{name: "recreated", cluster: cluster, apply: objects{written("%s", db("2", "other", ""))}, want: result.Completes},
	})
}
