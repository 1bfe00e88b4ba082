// Package parallel spreads work that only computes over every core.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls do with every index below n, on every core, and waits for all.
func Each(n int, do func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	var others sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}
