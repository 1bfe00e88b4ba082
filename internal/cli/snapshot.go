package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/report"
)

func newSnapshotCommand(a *app) *cobra.Command {
	var file, from string
	cmd := &cobra.Command{
		Use:   "snapshot [FILE]",
		Short: "Save what a forecast needs, and no secrets",
		Long: `Save the cluster's nodes, pods, workloads, quotas, volumes and CRDs to a
compressed file, or to standard output. Commands that take --snapshot then work
on it with no cluster.

It holds no Secret or ConfigMap data, env values, commands, args or credentials.
It does hold names, labels and image names.`,
		Example: `  berth snapshot prod.snapshot
  berth snapshot --context prod > prod.snapshot
  berth snapshot --from dump.yaml prod.snapshot`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case file == formatJSON || file == "yaml":
				return usagef("-o names the file to write: a snapshot has one format, which gzip -dc shows as JSON")
			case len(args) == 1 && file != "":
				return usagef("name the file once: as an argument or with -o")
			case len(args) == 1:
				file = args[0]
			}
			return a.saveSnapshot(cmd.Context(), from, file)
		},
	}
	cmd.Flags().StringVarP(&file, "output", "o", "", "`file` to write, in place of the argument")
	cmd.Flags().StringVar(&from, "from", "", "read a kubectl get dump from this `file` (- for standard input), not the cluster")
	return cmd
}

func (a *app) saveSnapshot(ctx context.Context, from, file string) error {
	toStdout := file == "" || file == "-"
	if toStdout && isTerminal(a.Out) {
		return usagef("a snapshot is compressed, so name a file for it: berth snapshot cluster.snapshot")
	}
	snap, _, err := a.clusterState(ctx, from, readOnly, nil)
	if err != nil {
		return err
	}
	if toStdout {
		a.beginOutput()
		file, err = "standard output", snap.Write(a.Out)
	} else {
		a.busy("writing " + file)
		err = snap.Save(file)
	}
	a.settle()
	if err != nil {
		return cannotRun(err)
	}
	report.Snapshot(a.Err, a.style(a.Err), snap, file)
	return nil
}
