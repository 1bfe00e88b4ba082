package app

import (
	"context"
	"fmt"

	"github.com/berth-k8s/berth/internal/sandbox"
)

// StartSandbox starts the sandbox, unless it is running.
func (a *App) StartSandbox(ctx context.Context, opts sandbox.Options) (sandbox.Info, error) {
	defer a.Settle()
	a.Busy("waiting for the sandbox")
	opts.Starting = func() {
		a.Settle()
		fmt.Fprintln(a.Err, "Starting the sandbox...")
		a.Busy("waiting for the control plane")
	}
	info, err := sandbox.Up(ctx, opts)
	return info, CannotRun(err)
}

// kubeconfigPath is the value of --kubeconfig, or the sandbox's for --sandbox,
// which is started if need be.
func (a *App) kubeconfigPath(ctx context.Context) (string, error) {
	f := &a.Cluster
	if !f.Sandbox {
		return f.Kubeconfig, nil
	}
	if f.Kubeconfig != "" || f.Overrides.CurrentContext != "" || f.Overrides.Context.Cluster != "" || f.Overrides.ClusterInfo.Server != "" {
		return "", Usagef("--sandbox names the cluster, so it cannot go with --kubeconfig, --context, --cluster or --server")
	}
	info, err := a.StartSandbox(ctx, sandbox.Options{})
	if info.Started {
		fmt.Fprintln(a.Err, "It keeps running until `berth sandbox down`. No container runs in it.")
	}
	return info.Kubeconfig, err
}
