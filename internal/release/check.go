package release

import (
	"slices"

	"github.com/berth-k8s/berth/internal/batch"
	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/nodelabel"
	"github.com/berth-k8s/berth/internal/order"
)

// Check gives every finding that needs no cluster, in file order.
func Check(objects []*manifest.Object, options check.Options) []manifest.Finding {
	_, misordered := order.Stages(objects, options.Namespace)
	return checkOrdered(objects, misordered, options)
}

// checkOrdered is Check for a caller that has the findings of ordering already.
func checkOrdered(objects []*manifest.Object, misordered []manifest.Finding, options check.Options) []manifest.Finding {
	return options.Settle(objects, slices.Concat(check.Objects(objects, options), misordered, batch.Check(objects), nodelabel.Check(objects)))
}
