package release

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/release/plan"
	"github.com/berth-k8s/berth/internal/release/record"
)

// Prepare plans a change, once no other run is at work on the release. It sends
// only reads and dry runs. A plan that is refused is no error.
func Prepare(ctx context.Context, t record.Target, change plan.Change) (*plan.Plan, error) {
	p, err := prepare(ctx, t, change)
	if !cluster.IsUnauthorised(err) || change.Preview || change.Verb != plan.Apply {
		return p, advise(t.Name, err)
	}
	// A preview gets by without the lock and the record, and so can name every right that is lacking.
	change.Preview = true
	if preview, failure := prepare(ctx, t, change); failure == nil {
		if refused := preview.AsUnauthorised(); refused != nil {
			return refused, nil
		}
	}
	return nil, err
}

func prepare(ctx context.Context, t record.Target, change plan.Change) (_ *plan.Plan, err error) {
	ctx = cluster.ReadOnly(ctx)
	policy, lock := change.Verb.Policy(), t.Lock(change.LockTimeout, change.Progress)
	if policy.Promotes {
		if change.Promotion, err = pinPauses(ctx, t, lock, change.Promotion); err != nil {
			return nil, err
		}
	}
	if !change.Preview && !policy.Aborts {
		if change.Abandoned, err = lock.AwaitFree(ctx); err != nil {
			return nil, err
		}
	}
	rec := &record.Record{}
	if t.Name != "" {
		loaded, err := t.Store().Load(ctx)
		switch {
		case err == nil:
			rec = loaded
		case change.Preview && apierrors.IsForbidden(err):
			change.Input.Notes = append(slices.Clip(change.Input.Notes), fmt.Sprintf("Deletions are not shown: %v.", err))
		default:
			return nil, err
		}
	}
	return plan.Make(ctx, t, change, rec)
}
