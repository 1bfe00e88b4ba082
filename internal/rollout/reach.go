package rollout

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-k8s/berth/internal/batch"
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
// pods. If they fail or time runs out, the error is a *cluster.WaitError.
func (d *Driver) Reach(ctx context.Context, goal batch.Goal) (Position, error) {
	position, err := d.reach(ctx, goal)
	return position, d.named(err)
}

func (d *Driver) reach(ctx context.Context, goal batch.Goal) (Position, error) {
	started, waitingFor := time.Now(), "its first move"
	var acted time.Time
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
		switch move.Action {
		case batch.Reached:
			return v.position(), d.label(ctx, v, goal)
		case batch.Wait:
			if move.Reason != waitingFor {
				waitingFor = move.Reason
				d.health.progressed()
				d.report(v, goal, move)
			}
			// Labels are written while pods start, and so cost no time. Any sooner,
			// they would compete with the pods' creation and binding.
			if time.Since(acted) > recheck {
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
		if err == nil {
			err = d.judge(ctx, v, goal)
		}
		if limit := d.options.Timeout; err == nil && limit > 0 && time.Since(started) > limit {
			err = d.timedOut(ctx, v, fmt.Sprintf("%s timed out after %s, waiting for %s", describe(goal), batch.FormatDuration(limit), waitingFor))
		}
		if err == nil {
			err = d.await(ctx, recheck)
		}
		if err != nil {
			return Position{}, err
		}
	}
}

// report shows the pods rather than the move's own reason, which for the
// controller changes too fast to read.
func (d *Driver) report(v *view, goal batch.Goal, move batch.Move) {
	if move.Reason == batch.ControllerReason {
		count := batch.Count(v.pods)
		move.Reason = batch.PodsReason(count.NewAvailable, max(count.New, goal.Target(int(*v.live.replicas))))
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

// Soak watches a reached batch until the given time, and fails if its pods do.
func (d *Driver) Soak(ctx context.Context, goal batch.Goal, until time.Time) error {
	for time.Now().Before(until) {
		v, err := d.observe(ctx)
		if err == nil && AbortedByHand(v.live.raw) {
			err = d.failure("it was aborted with kubectl", nil)
		}
		if err == nil {
			err = d.judgePods(ctx, v, goal)
		}
		if err == nil {
			err = d.await(ctx, time.Until(until))
		}
		if err != nil {
			return d.named(err)
		}
	}
	return nil
}

// named starts an error with the workload's identity.
func (d *Driver) named(err error) error {
	if err == nil || IsFailure(err) {
		return err
	}
	return fmt.Errorf("%s: %w", d.workload.Manifest, err)
}
