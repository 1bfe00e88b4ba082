package simulate

import (
	"slices"
	"sort"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	kubecontroller "k8s.io/kubernetes/pkg/controller"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	"github.com/berth-k8s/berth/internal/batch"
)

func total(sets []*replicaSet) int {
	n := 0
	for _, rs := range sets {
		n += rs.size()
	}
	return n
}

func (rs *replicaSet) available() int { return int(rs.object.Status.AvailableReplicas) }

func objectsOf(sets []*replicaSet) []*appsv1.ReplicaSet {
	objects := make([]*appsv1.ReplicaSet, len(sets))
	for i, rs := range sets {
		objects[i] = rs.object
	}
	return objects
}

// roll mirrors rolloutRolling.
func (d *deployment) roll() {
	size := d.replicas()
	if d.latest.size() < size {
		// It fails only on a maxSurge that validation has refused.
		grown, _ := deploymentutil.NewRSNewReplicas(d.object, objectsOf(d.all), d.latest.object)
		size = int(grown)
	}
	if size != d.latest.size() {
		d.resize(d.latest, size)
		return
	}
	// The controller gives up while a ReplicaSet has more available than wanted.
	if slices.ContainsFunc(d.old, func(rs *replicaSet) bool { return rs.available() > rs.size() }) {
		return
	}

	// reconcileOldReplicaSets: first the pods that are unavailable anyway.
	floor := d.replicas() - int(deploymentutil.MaxUnavailable(*d.object))
	room := total(d.all) - floor - (d.latest.size() - d.latest.available())
	if room <= 0 {
		return
	}
	spare := d.latest.available() - floor
	for _, rs := range d.old {
		room -= d.shrink(rs, min(room, rs.size()-rs.available()))
		spare += rs.available()
	}
	for _, rs := range d.old {
		spare -= d.shrink(rs, spare)
	}
}

// shrink takes up to n pods off a ReplicaSet's size, and returns how many.
func (d *deployment) shrink(rs *replicaSet, n int) int {
	n = max(0, min(n, rs.size()))
	if n > 0 {
		d.resize(rs, rs.size()-n)
	}
	return n
}

// wave makes the next move towards a batch that leaves some old pods.
func (d *deployment) wave() {
	if slices.ContainsFunc(d.old, func(rs *replicaSet) bool { return count(rs.own, (*pod).active) > rs.size() }) {
		return
	}
	limits := batch.LimitsOf(d.object.Spec.Strategy, d.replicas())
	next := limits.NextWave(d.target(d.replicas()), d.latest.size(), d.latest.available(), total(d.old))
	surplus := total(d.old) - next.Old
	if surplus == 0 && next.New == d.latest.size() {
		if d.latest.available() >= max(next.New, d.target(d.replicas())) {
			d.reach()
		}
		return
	}
	// A half-finished revision drains before the stable one.
	for _, rs := range slices.Backward(d.old) {
		surplus -= d.shrink(rs, surplus)
	}
	d.resize(d.latest, next.New)
}

// scaledFor mirrors isScalingEvent. It returns the other replica count that some
// active ReplicaSet was sized for.
func (d *deployment) scaledFor() (replicas int, stale bool) {
	for _, rs := range d.all {
		desired, ok := deploymentutil.GetDesiredReplicasAnnotation(logr.Discard(), rs.object)
		if ok && rs.size() > 0 && int(desired) != d.replicas() {
			return int(desired), true
		}
	}
	return 0, false
}

func (d *deployment) scaling() bool {
	_, stale := d.scaledFor()
	return stale
}

// scale mirrors the controller's own. It comes before any rollout, so a change
// of both replicas and template makes pods of the old template first. Where it
// resizes nothing, the scaling event never ends and no rollout follows.
func (d *deployment) scale() {
	existing := d.all
	if !d.exists {
		existing = d.old
	}
	active := slices.DeleteFunc(slices.Clone(existing), func(rs *replicaSet) bool { return rs.size() == 0 })
	switch {
	case len(existing) == 0:
	case len(active) == 0 && d.exists:
		d.resize(d.latest, d.replicas())
	case len(active) == 0:
		d.resize(existing[len(existing)-1], d.replicas())
	case len(active) == 1:
		if active[0].size() != d.replicas() {
			d.resize(active[0], d.replicas())
		}
	case deploymentutil.IsSaturated(d.object, d.latest.object):
		for _, rs := range d.old {
			d.resize(rs, 0)
		}
	case deploymentutil.IsRollingUpdate(d.object):
		d.scaleInProportion(active)
	}
}

func (d *deployment) scaleInProportion(active []*replicaSet) {
	var allowed, added int32
	if d.replicas() > 0 {
		allowed = *d.object.Spec.Replicas + deploymentutil.MaxSurge(*d.object)
	}
	toAdd, objects := allowed-int32(total(active)), objectsOf(active)
	if toAdd > 0 {
		sort.Sort(kubecontroller.ReplicaSetsBySizeNewer(objects))
	} else {
		sort.Sort(kubecontroller.ReplicaSetsBySizeOlder(objects))
	}
	sizes := map[*appsv1.ReplicaSet]int32{}
	for _, object := range objects {
		share := deploymentutil.GetReplicaSetProportion(logr.Discard(), object, *d.object, toAdd, added)
		sizes[object] = *object.Spec.Replicas + share
		added += share
	}
	sizes[objects[0]] = max(0, sizes[objects[0]]+toAdd-added)
	for _, rs := range active {
		d.resize(rs, int(sizes[rs.object]))
	}
}
