package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/report"
	"github.com/berth-k8s/berth/internal/sandbox"
)

func newSandboxCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run the embedded cluster",
		Long: `Run a Kubernetes cluster on this machine, with no download, Docker or root.

etcd, the API server, the controllers and the scheduler are the real ones. The
kubelet is simulated: pods become Ready, but no container runs.

Its folder is $BERTH_SANDBOX_DIR, else one in your cache. Your own kubeconfig is
never touched.`,
		Example: `  berth sandbox up --nodes 6
  berth apply -r shop ./deploy --sandbox
  kubectl --kubeconfig "$(berth sandbox kubeconfig --path)" get pods
  berth sandbox down`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newSandboxUpCommand(a), newSandboxDownCommand(a), newSandboxKubeconfigCommand(a))
	return cmd
}

func newSandboxUpCommand(a *app) *cobra.Command {
	var opts sandbox.Options
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start the sandbox, unless it is running",
		Long: `Start the sandbox, and wait until it can run pods. A running one is left alone.

With --snapshot it is a twin of another cluster: the same nodes, workloads and
pods, on which to rehearse a change.`,
		Example: `  berth sandbox up --nodes 100 --zones 5
  berth sandbox up --snapshot prod.snapshot`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := sandbox.CheckSize(opts.Nodes, opts.Zones); err != nil {
				return cannotRun(err)
			}
			if cmd.Flags().Changed("snapshot") {
				if err := a.checkTwinSource(cmd.Context(), opts.Snapshot); err != nil {
					return err
				}
			}
			opts.NoNodes = opts.Nodes == 0
			info, err := a.startSandbox(cmd.Context(), opts)
			if err != nil {
				return err
			}
			report.Sandbox(a.Out, a.style(a.Out), info)
			if flag := ignoredFlag(cmd, opts, info); flag != "" {
				return fmt.Errorf("--%s has no effect on a running sandbox: run `berth sandbox down` first", flag)
			}
			return nil
		},
	}
	cmd.Flags().IntVar(&opts.Nodes, "nodes", sandbox.DefaultNodes, "number of nodes")
	cmd.Flags().IntVar(&opts.Zones, "zones", sandbox.DefaultZones, "number of zones to spread the nodes over")
	cmd.Flags().StringVar(&opts.Snapshot, "snapshot", "", "build a twin of this snapshot or kubectl dump")
	cmd.MarkFlagsMutuallyExclusive("snapshot", "nodes")
	cmd.MarkFlagsMutuallyExclusive("snapshot", "zones")
	return cmd
}

// checkTwinSource refuses a bad snapshot before anything starts. berth-sandbox
// then reads it again, which a pipe would not allow.
func (a *app) checkTwinSource(ctx context.Context, file string) error {
	if info, err := os.Stat(file); file == "-" || err == nil && !info.Mode().IsRegular() {
		return usagef("--snapshot must name a regular file: save it with `berth snapshot FILE`")
	}
	_, err := a.loadSnapshot(ctx, file)
	return err
}

// ignoredFlag names a flag that asks for another sandbox than the running one.
func ignoredFlag(cmd *cobra.Command, opts sandbox.Options, info sandbox.Info) string {
	switch given := cmd.Flags().Changed; {
	case info.Started:
		return ""
	case given("nodes") && opts.Nodes != info.Nodes:
		return "nodes"
	case given("zones") && min(opts.Zones, info.Nodes) != info.Zones:
		return "zones"
	case given("snapshot") && !info.IsTwinOf(opts.Snapshot):
		return "snapshot"
	}
	return ""
}

func newSandboxDownCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "Stop the sandbox, and delete everything in it",
		Example: "  berth sandbox down",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.busy("stopping the sandbox")
			stopped, err := sandbox.Down(cmd.Context(), "")
			a.settle()
			switch {
			case err != nil:
				return cannotRun(err)
			case stopped:
				fmt.Fprintln(a.Out, "The sandbox is stopped, and its data deleted.")
			default:
				fmt.Fprintln(a.Out, "No sandbox is running.")
			}
			return nil
		},
	}
}

func newSandboxKubeconfigCommand(a *app) *cobra.Command {
	var path bool
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print the running sandbox's kubeconfig",
		Example: `  berth sandbox kubeconfig > sandbox.kubeconfig
  export KUBECONFIG="$(berth sandbox kubeconfig --path)"`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.busy("waiting for the sandbox")
			info, err := sandbox.Running(cmd.Context(), "")
			a.settle()
			if errors.Is(err, sandbox.ErrNotRunning) {
				return usagef("%w: start one with `berth sandbox up`", err)
			}
			if err != nil {
				return cannotRun(err)
			}
			output := []byte(info.Kubeconfig + "\n")
			if !path {
				if output, err = os.ReadFile(info.Kubeconfig); err != nil {
					return cannotRun(err)
				}
			}
			_, err = a.Out.Write(output)
			return err
		},
	}
	cmd.Flags().BoolVar(&path, "path", false, "print the file's path, not its contents")
	return cmd
}

func (a *app) startSandbox(ctx context.Context, opts sandbox.Options) (sandbox.Info, error) {
	defer a.settle()
	a.busy("waiting for the sandbox")
	opts.Starting = func() {
		a.settle()
		fmt.Fprintln(a.Err, "Starting the sandbox...")
		a.busy("waiting for the control plane")
	}
	info, err := sandbox.Up(ctx, opts)
	if err != nil {
		return info, cannotRun(err)
	}
	return info, nil
}

// kubeconfigPath is the value of --kubeconfig, or the sandbox's for --sandbox,
// which is started if need be.
func (a *app) kubeconfigPath(ctx context.Context) (string, error) {
	f := &a.cluster
	if !f.sandbox {
		return f.kubeconfig, nil
	}
	if f.kubeconfig != "" || f.overrides.CurrentContext != "" || f.overrides.Context.Cluster != "" || f.overrides.ClusterInfo.Server != "" {
		return "", usagef("--sandbox names the cluster, so it cannot go with --kubeconfig, --context, --cluster or --server")
	}
	info, err := a.startSandbox(ctx, sandbox.Options{})
	if info.Started {
		fmt.Fprintln(a.Err, "It keeps running until `berth sandbox down`. No container runs in it.")
	}
	return info.Kubeconfig, err
}
