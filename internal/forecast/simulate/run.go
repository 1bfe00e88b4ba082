package simulate

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-k8s/berth/internal/forecast/admission"
	"github.com/berth-k8s/berth/internal/manifest"
)

// ErrRestless means that a run was still moving after far more steps than any
// rollout takes.
var ErrRestless = errors.New("the simulated cluster never comes to rest")

// ErrTooLong means that a run was given up at the simulation's limit of work.
var ErrTooLong = errors.New("the simulation takes too long")

const (
	maxSteps = 5_000_000
	// stepsPerGate is how often the workloads that wait for others are looked at.
	stepsPerGate = 16
	tick         = 100 * time.Millisecond
)

// The things that go on side by side in a cluster.
const (
	syncing = iota
	scheduling
	retrying
	starting
	stopping
	finishing
	activities
)

// paceRange bounds each activity's speed, as powers of ten. Controllers and the
// scheduler are quick. Pods may start and stop as quickly, or far more slowly.
var paceRange = [activities][2]float64{
	syncing: {0.5, 2}, scheduling: {0.5, 2}, retrying: {-2, 1}, starting: {-2, 1}, stopping: {-3, 1.5}, finishing: {-3, 0},
}

// agent is a controller's loop for one object.
type agent interface{ sync() }

// Run is one way in which the change plays out.
type Run struct {
	sim    *Simulation
	rng    *rand.Rand
	now    time.Time
	ledger admission.Ledger
	// pace is how likely each activity is to go next, and burst whether it then
	// does all that it can or one thing.
	pace  [activities]float64
	burst [activities]bool
	// inOrder makes the scheduler take equal pods first come, first served.
	inOrder bool
	// healing makes what is broken in the snapshot recover: pods that are not
	// ready, nodes that are down, pods that are stuck terminating.
	healing bool
	// probing takes every pod that has a node to be ready.
	probing bool
	// recent decides which controllers a cluster of unknown version has.
	recent bool
	// slow holds back, until the workloads are at rest, the neighbours and each stage that lags.
	slow bool
	// backsOff has a refused controller try again only once all else is at rest, as after a long
	// back-off, so that others take the quota first. freed says that it then has cause to.
	backsOff, freed bool

	// stage is the one under way.
	stage int
	// released is set once the neighbours move on, and passing names them.
	released bool
	passing  []manifest.ID

	// trackers follow the order of the workloads, with nil for an idle one.
	trackers []*tracker
	waiting  []*tracker
	pods     map[types.NamespacedName]*pod
	dirty    []agent
	// refused holds the agents that admission has stopped.
	refused []agent
	// lines holds the pods due for each activity but syncing.
	lines [activities][]*pod
	// topPriority is no lower than that of any pod that has been queued.
	topPriority int32
	// parked pods fit nowhere, and blocked ones have a node but cannot start.
	parked, blocked []*pod
	// unclaimed pods have been refused the claim of an ephemeral volume.
	unclaimed []*pod
	// epoch counts the changes that could alter where a pod fits.
	epoch    int
	failures map[any]failure
	serial   int

	// Placed counts the pods that were given a node, and Slack is the fewest
	// nodes that one of the workloads' pods had to choose from.
	Placed, Slack int
}

func (s *Simulation) newRun(seed int) *Run {
	rng := rand.New(rand.NewPCG(uint64(seed), 0x6265727468))
	r := &Run{
		sim: s, rng: rng, ledger: s.ledger.Clone(), Slack: math.MaxInt,
		pods: map[types.NamespacedName]*pod{}, failures: map[any]failure{},
		inOrder: rng.IntN(2) == 0, healing: seed%2 == 0, recent: seed/2%2 == 0, slow: (seed+seed/2)%2 == 0, backsOff: seed%3 == 1,
		// Which old pod goes depends on the pods' ages, and so on when the change
		// is applied: anything from a second to an hour on.
		now: s.start.Add(time.Duration(math.Pow(3600, rng.Float64()) * float64(time.Second))),
	}
	for a, bounds := range paceRange {
		r.pace[a] = math.Pow(10, bounds[0]+rng.Float64()*(bounds[1]-bounds[0]))
		r.burst[a] = rng.IntN(2) == 0
	}
	// However few runs there are, they cover both extremes of termination.
	switch seed {
	case 0:
		r.pace[stopping] = 1e-6
	case 1:
		r.pace[stopping] = 1e6
	}
	s.scheduler.AbsoluteBalance = !r.since(34, 37)
	return r
}

// since reports whether the cluster has a behaviour that minor version before
// lacks and version after has. Where that is not known, runs differ.
func (r *Run) since(before, after uint) bool {
	if minor := r.sim.index.minor; minor != 0 && (minor <= before || minor >= after) {
		return minor >= after
	}
	return r.recent
}

func (r *Run) play() error {
	for step := range maxSteps {
		if step%stepsPerGate == 0 {
			r.openGates(false)
		}
		activity, ok := r.next()
		if !ok {
			if r.freed {
				r.retryRefused()
				continue
			}
			if r.openGates(true) {
				continue
			}
			return r.sim.ctx.Err()
		}
		times := 1
		if r.burst[activity] {
			times = r.due(activity)
		}
		for ; times > 0 && r.due(activity) > 0; times-- {
			if err := r.perform(activity); err != nil {
				return err
			}
			if r.sim.work++; r.sim.WorkLimit > 0 && r.sim.Work() > r.sim.WorkLimit {
				return ErrTooLong
			}
		}
		r.now = r.now.Add(tick)
	}
	return ErrRestless
}

func (r *Run) due(activity int) int {
	if activity == syncing {
		return len(r.dirty)
	}
	return len(r.lines[activity])
}

// next draws one of the activities that have something to do.
func (r *Run) next() (activity int, ok bool) {
	var total float64
	for a := range activities {
		if r.due(a) == 0 {
			continue
		}
		total += r.pace[a]
		if r.rng.Float64()*total < r.pace[a] {
			activity, ok = a, true
		}
	}
	return activity, ok
}

func (r *Run) perform(activity int) error {
	switch activity {
	case syncing:
		draw(r.rng, &r.dirty).sync()
		return nil
	case scheduling:
		return r.schedule(r.dequeue())
	}
	// A pod stays in a line that it has no more business in.
	switch p := draw(r.rng, &r.lines[activity]); {
	case activity == retrying && p.state == pending:
		r.enter(scheduling, p)
	case activity == starting && p.state == bound:
		r.start(p)
	case activity == stopping && p.state == terminating:
		r.remove(p)
	case activity == finishing && p.state == ready:
		p.succeeded = true
		if r.remove(p); p.remains {
			r.ledger.Keep(p.Pod)
		}
	}
	return nil
}

// draw takes a random item out of a list.
func draw[T any](rng *rand.Rand, list *[]T) T {
	items := *list
	i, last := rng.IntN(len(items)), len(items)-1
	item := items[i]
	items[i], *list = items[last], items[:last]
	return item
}

func (r *Run) enter(activity int, p *pod) {
	if r.lines[activity] = append(r.lines[activity], p); activity == scheduling {
		r.topPriority = max(r.topPriority, schedulinghelpers.PodPriority(p.Pod))
	}
}

func (r *Run) wake(agents ...agent) {
	for _, a := range agents {
		if !slices.Contains(r.dirty, a) {
			r.dirty = append(r.dirty, a)
		}
	}
}
