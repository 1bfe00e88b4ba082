package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/cluster/await"
	"github.com/berth-k8s/berth/internal/progress"
)

// Position is how a workload stands when berth leaves it.
type Position struct {
	Replicas, New, Old int
	// Revision is the hash of the new pods' template.
	Revision string
	// Template is the TemplateDigest of the workload as it was left.
	Template string
	// Paused is set for a Deployment that is held by spec.paused.
	Paused bool
}

func (v *view) position() Position {
	count := batch.Count(v.pods)
	return Position{
		Replicas: int(*v.live.replicas), New: count.New, Old: count.Old, Revision: v.revision,
		Template: TemplateDigest(v.live.raw), Paused: v.live.deployment != nil && v.live.deployment.Spec.Paused,
	}
}

// Reach moves the workload to a batch from wherever it is, and labels the new
// pods. If they fail or time runs out, the error is a *await.Error.
func (d *Driver) Reach(ctx context.Context, goal batch.Goal) (_ Position, err error) {
	defer func() { err = d.named(err) }()
	started, waitingFor, trouble := time.Now(), "its first move", ""
	var acted time.Time
	// doubted is set once pods have had to stay up, and late once the mirrors are newer than the deadline.
	var doubted, late bool
	d.health.progressed()
	for {
		v, err := d.observe(ctx)
		if err != nil {
			return Position{}, err
		}
		// Someone who aborts by hand while berth is running must not be overruled.
		if d.stamped = d.stamped || v.stamped; d.stamped && !goal.Revert && AbortedByHand(v.live.raw) {
			return Position{}, d.failure("it was aborted with kubectl", nil)
		}
		move := d.hesitate(v, goal, d.next(v, goal))
		verdict := d.judge(ctx, v, goal, move.Action == batch.Reached)
		if move.Action == batch.Reached && !verdict.Ready {
			move, doubted = batch.Move{Action: batch.Wait, Reason: "its pods to stay up"}, true
		}
		switch {
		case verdict.Failed:
			return Position{}, d.failed(ctx, goal, verdict)
		case move.Action == batch.Reached && (!doubted || late):
			return v.position(), d.label(ctx, v, goal)
		case move.Action == batch.Reached:
			if doubted = d.confirm(ctx) != nil; !doubted {
				continue
			}
		case late:
			return Position{}, d.timedOut(ctx, v, fmt.Sprintf("%s timed out after %s, waiting for %s", describe(goal), batch.FormatDuration(d.options.Timeout), waitingFor), verdict)
		case move.Action == batch.Wait:
			if move.Reason != waitingFor {
				d.health.progressed()
			}
			if move.Reason != waitingFor || verdict.Message != trouble {
				waitingFor, trouble = move.Reason, verdict.Message
				d.report(v, goal, move, trouble)
			}
			// Labels are written while pods start, and so cost no time. Any sooner,
			// they would compete with the pods' creation and binding.
			if time.Since(acted) > recheck && d.mirrors.Behind() == nil {
				err = d.label(ctx, v, goal)
			}
		default:
			acted = time.Now()
			err = d.act(ctx, v, goal, move)
			if move.Action == batch.Evict && d.health.refusal != "" && waitingFor != d.health.refusal {
				waitingFor = d.health.refusal
				d.say(progress.Waiting, "%s: waiting for %s", describe(goal), waitingFor)
			}
		}
		if late = d.isLate(started); err == nil && late {
			err = d.confirm(ctx)
		} else if err == nil {
			err = d.await(ctx, recheck)
		}
		if err != nil {
			return Position{}, err
		}
	}
}

func (d *Driver) isLate(started time.Time) bool {
	return d.options.Timeout > 0 && time.Since(started) > d.options.Timeout
}

// report shows the pods rather than the move's own reason, which for the
// controller changes too fast to read.
func (d *Driver) report(v *view, goal batch.Goal, move batch.Move, trouble string) {
	if move.Reason == batch.ControllerReason {
		count := batch.Count(v.pods)
		move.Reason = batch.PodsReason(count.NewAvailable, max(count.New, goal.Target(int(*v.live.replicas))))
	}
	if trouble != "" {
		move.Reason += "; " + trouble
	}
	d.say(progress.Waiting, "%s: waiting for %s", describe(goal), move.Reason)
}

func describe(goal batch.Goal) string {
	switch {
	case goal.Revert:
		return "going back"
	case goal.Batch == 0:
		return "holding"
	}
	return fmt.Sprintf("batch %d of %d", goal.Batch, goal.Steps.Batches())
}

// Soak watches a reached batch until the given time, and fails if one of its pods
// restarts. If the API server is away then, it waits up to the timeout to find out.
func (d *Driver) Soak(ctx context.Context, goal batch.Goal, until time.Time) error {
	d.health.judge.Strict = true
	defer func() { d.health.judge.Strict = false }()
	for over := false; ; {
		v, err := d.observe(ctx)
		if err != nil {
			return d.named(err)
		}
		if AbortedByHand(v.live.raw) {
			return d.failure("it was aborted with kubectl", nil)
		}
		whole := over || !slices.ContainsFunc(v.pods, func(p batch.Pod) bool { return p.New && !p.Terminating && !p.Ready })
		if verdict := d.judge(ctx, v, goal, whole); verdict.Failed {
			return d.failed(ctx, goal, verdict)
		}
		switch {
		case over:
			return nil
		case time.Now().Before(until):
			err = d.await(ctx, time.Until(until))
		default:
			err = d.confirm(ctx)
			if over = err == nil; errors.Is(err, await.ErrNoVerdict) && !d.isLate(until) {
				err = cluster.Sleep(ctx, recheck)
			}
		}
		if err != nil {
			return d.named(err)
		}
	}
}

// named starts an error with the workload's identity.
func (d *Driver) named(err error) error {
	if err == nil || IsFailure(err) {
		return err
	}
	return fmt.Errorf("%s: %w", d.workload.Manifest, err)
}
