package release

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/sandboxtest"
)

// asking says yes to each plan, and collects them. meanwhile runs while the first question is open.
func asking(shown *[]*result.Plan, meanwhile func()) option {
	return func(r *Release) {
		r.Yes = false
		r.Review = func(summary *result.Plan, _ bool) error {
			if *shown = append(*shown, summary); len(*shown) == 1 {
				meanwhile()
			}
			return nil
		}
	}
}

func secret(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {key: %s}}", name, value)
}

func TestAYesIsForOnePlan(t *testing.T) {
	t.Parallel()
	for name, k := range map[string]struct {
		meanwhile func(*bench)
		plans     int
		refused   bool
	}{
		"nothing happens":         {func(*bench) {}, 1, false},
		"another object is made":  {func(b *bench) { b.create("someone", configMap("other", "")) }, 1, false},
		"the new object is made":  {func(b *bench) { b.create("someone", configMap("new", "v: theirs")) }, 2, true},
		"a Secret's value is set": {func(b *bench) { b.edit("kubectl-edit", "Secret/login", `{"stringData":{"key":"other"}}`) }, 2, false},
		"an object is deleted":    {func(b *bench) { b.destroy("Secret/login") }, 2, false},
		"another revision is made": {func(b *bench) {
			b.apply(b.input(secret("login", "one"), configMap("theirs", "")))
		}, 2, false},
		"another release takes the new object": {func(b *bench) {
			b.apply(b.input(configMap("new", "v: ours")), func(r *Release) { r.Name = "green" })
		}, 2, true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.apply(b.input(secret("login", "one")))
			var shown []*result.Plan
			_, err := b.try(b.input(secret("login", "two"), configMap("new", "v: ours")), asking(&shown, func() { k.meanwhile(b) }))
			if len(shown) != k.plans || errors.Is(err, ErrRefused) != k.refused || !k.refused && err != nil {
				t.Fatalf("%d plans were shown, want %d; the error is %v", len(shown), k.plans, err)
			}
			if k.refused {
				b.expect("Secret/login", "data.key", "b25l")
			}
		})
	}
}

func TestASecondYesIsForOnePlanToo(t *testing.T) {
	b := newBench(t)
	b.apply(b.input(secret("login", "one")))
	meanwhile := []func(){func() { b.destroy("Secret/login") }, func() { b.create("someone", configMap("new", "v: theirs")) }}
	_, err := b.try(b.input(secret("login", "two"), configMap("new", "v: ours")), func(r *Release) {
		r.Yes = false
		r.Review = func(*result.Plan, bool) error {
			if len(meanwhile) > 0 {
				meanwhile[0]()
				meanwhile = meanwhile[1:]
			}
			return nil
		}
	})
	if !errors.Is(err, ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
	b.expect("ConfigMap/new", "data.v", "theirs")
}

func TestAYesToADeleteIsForOneRevisionsHooks(t *testing.T) {
	b := newBench(t)
	with := func(value string) plan.Input {
		return b.input(configMap("app", ""), asHook(configMap("farewell", value), "pre-delete", 0, "hook-succeeded"))
	}
	b.apply(with("v: one"))
	var shown []*result.Plan
	b.done(b.release(asking(&shown, func() { b.apply(with("v: two")) })).Delete(t.Context()))
	if len(shown) != 2 {
		t.Errorf("%d plans were shown, want 2", len(shown))
	}
}

// growable applies a StatefulSet whose claims can grow, and returns one that asks for that.
func (b *bench) growable() plan.Input {
	b.create("admin", "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/disk, allowVolumeExpansion: true}")
	b.tidy("StorageClass/" + b.ns)
	small := strings.Replace(statefulSet("replicas: 0"), "accessModes:", "storageClassName: $NS, accessModes:", 1)
	b.apply(b.input(small))
	return b.input(strings.Replace(small, "1Gi", "2Gi", 1))
}

// boundClaim makes one that growable's StatefulSet has left behind.
func (b *bench) boundClaim(name string) {
	b.create("admin", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS-%[1]s}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce],
  capacity: {storage: 1Gi}, csi: {driver: example.com, volumeHandle: %[1]s}, claimRef: {namespace: $NS, name: %[1]s}}}`, name))
	b.create("admin", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s, labels: {app: db}},
  spec: {storageClassName: $NS, volumeName: $NS-%[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name))
	b.tidy("PersistentVolume/" + b.ns + "-" + name)
	sandboxtest.Eventually(b, func() error {
		if phase, _, _ := unstructured.NestedString(b.get("PersistentVolumeClaim/"+name).Object, "status", "phase"); phase != "Bound" {
			return fmt.Errorf("claim %s is %s", name, phase)
		}
		return nil
	})
}

func TestAYesGrowsOnlyTheClaimsThatWereShown(t *testing.T) {
	b := newBench(t)
	larger := b.growable()
	b.boundClaim("disk-db-0")
	var shown []*result.Plan
	b.apply(larger, replacing, asking(&shown, func() { b.boundClaim("disk-db-1") }))
	if len(shown) != 2 {
		t.Fatalf("%d plans were shown, want 2", len(shown))
	}
	b.contains(fmt.Sprint(shown[1].Changes), "disk-db-1 grows")
}

func replacing(r *Release) { r.Replace = true }

func TestAYesIsForOneCanary(t *testing.T) {
	c := newCanary(newBench(t), webApp(2, "1, pause"))
	c.apply(c.at("v2"))
	var shown []*result.Plan
	_, err := c.release(asking(&shown, func() { c.apply(c.at("v3")) })).Promote(t.Context(), plan.Promotion{})
	c.contains(fmt.Sprint(err), "began at revision 2", "now at revision 3")
	c.pods.ExpectAtMost("v3", 1)
}

func TestTwoPromotesAtOncePassOnePause(t *testing.T) {
	c := newCanary(newBench(t), webApp(3, "1, pause, 2, pause"))
	c.apply(c.at("v2"))
	var second sync.WaitGroup
	waiting := make(chan struct{})
	announce := sync.OnceFunc(func() { close(waiting) })
	late := c.release(func(r *Release) { r.Progress = func(progress.Event) { announce() } })
	// The second begins only once the first has stored the second pause, and still has the lock.
	c.promote(plan.Promotion{}, c.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/leases/") {
			second.Go(func() {
				defer announce()
				if outcome, err := late.Promote(t.Context(), plan.Promotion{}); err != nil || outcome.State != result.Paused {
					t.Errorf("the second promote gave %+v, %v", outcome, err)
				}
			})
			<-waiting
		}
		next.ServeHTTP(w, r)
	}))
	second.Wait()
	c.pods.ExpectAtMost("v2", 2)
	c.expectState(c.promote(plan.Promotion{}), result.Ready)
}

func TestAPromoteThatWasKilledPassesNoSecondPause(t *testing.T) {
	c := newCanary(newBench(t), webApp(3, "1, pause, 2, pause"))
	c.apply(c.at("v2"))
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	_, _ = c.release(c.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/leases/") {
			kill()
			http.Error(w, "killed", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})).Promote(ctx, plan.Promotion{})
	c.expectAlive("Lease/berth.release.app")
	c.sandbox.ExpireLocks(t, c.ns)

	again := c.promote(plan.Promotion{})
	c.expectState(again, result.Paused)
	c.contains(fmt.Sprint(again.Notes), "promote again")
	c.pods.ExpectAtMost("v2", 2)
	c.expectState(c.promote(plan.Promotion{}), result.Ready)
}

func TestAVerifiedRolloutIsNotPromotedUnverified(t *testing.T) {
	c := newCanary(newBench(t), webApp(3, "1, pause, 2, pause"))
	verified := batchOptions(plan.BatchOptions{Verify: "true"})
	c.apply(c.at("v2"), verified)
	for _, way := range []option{verified, batchOptions(plan.BatchOptions{SkipVerify: true})} {
		var writes []string
		outcome, err := c.release(c.recording(&writes)).Promote(t.Context(), plan.Promotion{})
		if !errors.Is(err, ErrRefused) || len(writes) > 0 {
			t.Fatalf("got %v after the writes %v", err, writes)
		}
		c.contains(fmt.Sprintf("%#v", outcome.Findings), "--skip-verify")
		c.promote(plan.Promotion{}, way)
	}
	c.expectSettled("v2")
}

func TestTwoClustersArePreparedBeforeEitherIsWritten(t *testing.T) {
	first := newBench(t)
	benches := []*bench{first, benchOn(t, sandboxtest.New(t, sandboxtest.Options{Nodes: 1}))}
	plans, digests := make([]*plan.Plan, len(benches)), make([]string, len(benches))
	var preparing sync.WaitGroup
	for i, b := range benches {
		r, input := b.release(), b.input(configMap("where", fmt.Sprint("cluster: c", i)), deployment("web", "web:1", "", ""))
		preparing.Go(func() {
			var err error
			if plans[i], err = Prepare(t.Context(), r.Target, plan.Change{Input: input, Options: r.Options}); err != nil {
				t.Error(err)
			}
		})
	}
	if preparing.Wait(); t.Failed() {
		return
	}
	for i, b := range benches {
		b.expectGone("ConfigMap/where", "ConfigMap/berth.release.app")
		digests[i] = plans[i].Digest()
	}
	for i, b := range benches {
		b.done(Commit(t.Context(), plans[i], nil, false))
		b.expect("ConfigMap/where", "data.cluster", fmt.Sprint("c", i))
		if plans[i].Digest() != digests[i] || plans[i].Next.Current().State != result.Progressing {
			t.Error("carrying the plan out has changed it")
		}
	}
}
