package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-k8s/berth/internal/cluster"
)

// clusterFlags say which cluster to use, as kubectl's do.
type clusterFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	sandbox    bool
	verbose    bool
}

func (f *clusterFlags) add(flags *pflag.FlagSet) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&f.overrides, flags, names)
	// The rarer ones would bury each command's own flags. The root's help names them.
	listed := map[string]string{
		"context":   "kubeconfig context to use",
		"namespace": "namespace of the release, and of objects that name none",
		"as":        "user to impersonate",
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if usage, ok := listed[flag.Name]; ok {
			flag.Usage = usage
		} else {
			flag.Hidden = true
		}
	})
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig file to use, in place of KUBECONFIG or ~/.kube/config")
	flags.BoolVar(&f.sandbox, "sandbox", false, "use the embedded cluster, and start it if need be")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log every request to the API server")
}

// namespace is the value of -n, which may be empty. Offline commands use it as
// it is, and the others use the client's.
func (f *clusterFlags) namespace() string { return f.overrides.Context.Namespace }

// words are the flags that lead a command which berth offers to the same
// cluster, in the given context. Credentials are left out.
func (f *clusterFlags) words(kubeContext string) []string {
	var words []string
	if f.sandbox {
		words, kubeContext = []string{"--sandbox"}, ""
	}
	for _, flag := range [][2]string{
		{"--kubeconfig", f.kubeconfig}, {"--context", kubeContext},
		{"--cluster", f.overrides.Context.Cluster}, {"--user", f.overrides.Context.AuthInfo},
		{"--server", f.overrides.ClusterInfo.Server}, {"--as", f.overrides.AuthInfo.Impersonate},
	} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	for _, group := range f.overrides.AuthInfo.ImpersonateGroups {
		words = append(words, "--as-group", group)
	}
	return words
}

// access says whether a command may change the cluster.
type access bool

const (
	readOnly  access = true
	readWrite access = false
)

// connect reaches the cluster that the flags name.
func (a *app) connect(ctx context.Context, mode access) (*cluster.Client, error) {
	kubeconfig, err := a.kubeconfigPath(ctx)
	if err != nil {
		return nil, err
	}
	options := cluster.Options{Kubeconfig: kubeconfig, Overrides: a.cluster.overrides, ReadOnly: mode == readOnly}
	if a.cluster.verbose {
		options.Log = a.Err
	}
	connected := a.sayIfSlow("Connecting to the cluster...")
	client, err := cluster.Connect(ctx, options)
	connected()
	if errors.Is(err, cluster.ErrNotConfigured) {
		return nil, usagef("%w: give --kubeconfig, set KUBECONFIG, or try the embedded one with --sandbox", err)
	}
	if err != nil {
		return nil, cannotRun(err)
	}
	a.busy("waiting for the cluster")
	return client, nil
}
