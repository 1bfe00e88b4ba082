package app

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/snapshot"
	"github.com/berth-k8s/berth/internal/source"
)

// ReadState reads a snapshot file or, if file is empty, the given kinds from
// the cluster. There is no client in the first case.
func (a *App) ReadState(ctx context.Context, file string, mode Access, kinds []snapshot.Kind) (*snapshot.Snapshot, *cluster.Client, error) {
	if file != "" {
		snap, err := a.LoadSnapshot(ctx, file)
		return snap, nil, err
	}
	client, err := a.Connect(ctx, mode)
	if err != nil {
		return nil, nil, err
	}
	snap, err := client.Snapshot(ctx, cluster.SnapshotOptions{Kinds: kinds, Progress: a.Progress()})
	return snap, client, err
}

// ClusterState is ReadState for a command that needs a live cluster's nodes.
func (a *App) ClusterState(ctx context.Context, file string, mode Access, kinds []snapshot.Kind) (*snapshot.Snapshot, *cluster.Client, error) {
	snap, client, err := a.ReadState(ctx, file, mode, kinds)
	switch {
	case err != nil || client == nil:
	case !snap.Known(snapshot.Node):
		err = fmt.Errorf("listing nodes is forbidden to you on %s, and this command needs them", client.Config.Host)
	case len(snap.Nodes) == 0:
		err = fmt.Errorf("the cluster at %s has no nodes", client.Config.Host)
	}
	return snap, client, err
}

// LoadSnapshot reads a snapshot file or a dump, and returns at once on Ctrl-C.
// The file - is standard input.
func (a *App) LoadSnapshot(ctx context.Context, file string) (*snapshot.Snapshot, error) {
	const task = "reading the snapshot"
	a.Busy(task)
	var snap *snapshot.Snapshot
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		if file == source.Stdin {
			snap, err = snapshot.Read("on standard input", a.Stdin(task))
		} else {
			snap, err = snapshot.Load(file)
		}
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-done:
	}
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, CannotRun(err)
	}
	return snap, err
}
