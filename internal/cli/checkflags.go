package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/check"
	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/snapshot"
	"github.com/berth-k8s/berth/internal/source"
	"github.com/berth-k8s/berth/internal/source/chart"
)

// checkFlags adjust the checks of check, plan and apply.
type checkFlags struct {
	kubeVersion string
	crds        []string
	strict      bool
	ignore      []string
}

func (f *checkFlags) add(cmd *cobra.Command) {
	defer app.UnderHeading(cmd, app.CheckHeading)()
	flags := cmd.Flags()
	flags.StringVar(&f.kubeVersion, "kube-version", "", "Kubernetes `version` to check for, 1.34 to 1.37 (default: the cluster's or snapshot's, else 1.37)")
	flags.StringArrayVar(&f.crds, "crds", nil, "file or folder with CRDs to check custom resources against, as a `path`")
	flags.BoolVar(&f.strict, "strict", false, "fail on warnings too")
	flags.StringSliceVar(&f.ignore, "ignore", nil, "silence a `rule`; a comma separates several")
	app.Suggest(cmd, "ignore", check.Silenceable()...)
}

// validate finds wrong usage before anything is read.
func (f *checkFlags) validate() error {
	if _, err := check.ParseVersion(f.kubeVersion); f.kubeVersion != "" && err != nil {
		return app.Usagef("--kube-version: %w", err)
	}
	for _, rule := range f.ignore {
		if _, err := check.ValidateIgnore(rule); err != nil {
			return app.Usagef("--ignore: %w", err)
		}
	}
	return nil
}

// options returns the checks to make for a cluster, of which known holds at
// least the version. The findings are about the files of --crds.
func (f *checkFlags) options(ctx context.Context, a *app.App, known *snapshot.Snapshot) (check.Options, []manifest.Finding, error) {
	options := check.Options{
		Namespace: a.Cluster.Namespace(), KubeVersion: cmp.Or(f.kubeVersion, known.ServerVersion), CRDs: known.CRDs,
		Strict: f.strict, Ignore: f.ignore,
	}
	for _, rule := range f.ignore {
		// validate has reported the errors.
		if warning, _ := check.ValidateIgnore(rule); warning != "" {
			fmt.Fprintln(a.Err, a.Style(a.Err).Yellow("--ignore: "+warning))
		}
	}
	if len(f.crds) == 0 {
		return options, nil, nil
	}
	const task = "reading the CRDs"
	a.Busy(task)
	reader := source.NewReader(a.Stdin(task))
	loaded, err := source.Load(ctx, f.crds, source.Options{Reader: reader, Target: chart.Target{KubeVersion: options.KubeVersion}})
	if err != nil {
		return options, nil, app.Usagef("--crds: %w", err)
	}
	crds, findings := check.CRDsOf(loaded.Objects)
	if findings = append(findings, loaded.Findings...); len(crds) == 0 && !manifest.HasErrors(findings) {
		a.Settle()
		fmt.Fprintln(a.Err, a.Style(a.Err).Yellow("--crds: found no CustomResourceDefinition in "+strings.Join(f.crds, ", ")))
	}
	options.CRDs = slices.Concat(options.CRDs, crds)
	return options, findings, nil
}
