package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/pflag"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/apiserver/scheme"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	kubecontrolplane "k8s.io/kubernetes/pkg/controlplane"
	"k8s.io/kubernetes/pkg/controlplane/apiserver"
	"k8s.io/kubernetes/pkg/generated/openapi"

	"github.com/berth-k8s/berth/internal/controlplane/twin"
	"github.com/berth-k8s/berth/internal/sandbox"
)

// serviceRange is on loopback because the API server dials the Services of
// webhooks and APIServices.
const serviceRange = "127.96.0.0/16"

func apiServerFlags(folder sandbox.Folder, etcdAddress string) []string {
	return []string{
		"--etcd-servers=https://" + etcdAddress,
		"--etcd-cafile=" + folder.Data(etcdCA+certSuffix),
		"--etcd-certfile=" + folder.Data(etcdClient+certSuffix),
		"--etcd-keyfile=" + folder.Data(etcdClient+keySuffix),
		"--tls-cert-file=" + folder.Data(apiServer+certSuffix),
		"--tls-private-key-file=" + folder.Data(apiServer+keySuffix),
		"--client-ca-file=" + folder.Data(clusterCA+certSuffix),
		"--service-account-key-file=" + folder.Data(serviceAccountKey),
		"--service-account-signing-key-file=" + folder.Data(serviceAccountKey),
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--anonymous-auth=false",
		"--authorization-mode=Node,RBAC",
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--service-cluster-ip-range=" + serviceRange,
		"--endpoint-reconciler-type=none",
		"--allow-privileged=true",
		"--enable-priority-and-fairness=false",
		"--profiling=false",
		// A simulated node is ready at once, so it need not be born tainted.
		"--disable-admission-plugins=TaintNodesByCondition",
	}
}

// runAPIServer prints its address and serves. It does what app.Run does, which
// has no place for a listener or a dialer.
func runAPIServer(ctx context.Context, folder sandbox.Folder, flags []string) error {
	if err := registerVersion(); err != nil {
		return err
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())

	opts, err := apiServerOptions(ctx, flags, listener)
	if err != nil {
		return err
	}
	config, err := confinedConfig(opts)
	if err != nil {
		return err
	}
	originals, err := twin.LoadOriginals(folder.Data(originalsFile))
	if err != nil {
		return err
	}
	generic := config.KubeAPIs.ControlPlane.Generic
	generic.AdmissionControl = admission.NewChainHandler(originals, generic.AdmissionControl)
	completed, err := config.Complete()
	if err != nil {
		return err
	}
	server, err := app.CreateServerChain(completed)
	if err != nil {
		return err
	}
	prepared, err := server.PrepareRun()
	if err != nil {
		return err
	}
	return prepared.Run(ctx)
}

func apiServerOptions(ctx context.Context, flags []string, listener net.Listener) (options.CompletedOptions, error) {
	opts := options.NewServerRunOptions()
	set := pflag.NewFlagSet(apiServerName, pflag.ContinueOnError)
	for _, group := range opts.Flags().FlagSets {
		set.AddFlagSet(group)
	}
	if err := set.Parse(flags); err != nil {
		return options.CompletedOptions{}, err
	}
	if err := opts.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return options.CompletedOptions{}, err
	}
	opts.SecureServing.Listener = listener
	completed, err := opts.Complete(ctx)
	if err != nil {
		return options.CompletedOptions{}, err
	}
	if completed.InformerName, err = cache.NewInformerName(apiServerName); err != nil {
		return options.CompletedOptions{}, err
	}
	return completed, errors.Join(completed.Validate()...)
}

// confinedConfig mirrors app.NewConfig, with an egress selector that refuses
// every address but loopback. One set by flag would need a proxy, which is one
// more listener to guard.
func confinedConfig(opts options.CompletedOptions) (*app.Config, error) {
	schemes := []*runtime.Scheme{legacyscheme.Scheme, apiextensions.Scheme, aggregatorscheme.Scheme}
	generic, informers, storage, err := apiserver.BuildGenericConfig(opts.CompletedOptions, schemes,
		kubecontrolplane.DefaultAPIResourceConfigSource(), openapi.GetOpenAPIDefinitions, opts.InformerName)
	if err != nil {
		return nil, err
	}
	generic.EgressSelector = egressThrough(dialLoopback)

	kube, resolver, initializers, err := app.CreateKubeAPIServerConfig(opts, generic, informers, storage)
	if err != nil {
		return nil, err
	}
	kube.KubeletClientConfig.Lookup = egressThrough(refuseKubelet).Lookup

	plane := kube.ControlPlane
	credentials := webhook.NewDefaultAuthenticationInfoResolverWrapper(plane.ProxyTransport,
		plane.Generic.EgressSelector, plane.Generic.LoopbackClientConfig, plane.Generic.TracerProvider)
	extensions, err := apiserver.CreateAPIExtensionsConfig(*plane.Generic, plane.VersionedInformers, initializers,
		opts.CompletedOptions, opts.MasterCount, resolver, credentials)
	if err != nil {
		return nil, err
	}
	aggregator, err := apiserver.CreateAggregatorConfig(*plane.Generic, opts.CompletedOptions, plane.VersionedInformers,
		resolver, plane.ProxyTransport, plane.PeerProxy, initializers)
	if err != nil {
		return nil, err
	}
	return &app.Config{Options: opts, KubeAPIs: kube, ApiExtensions: extensions, Aggregator: aggregator}, nil
}

func egressThrough(dial utilnet.DialFunc) *egressselector.EgressSelector {
	return egressselector.NewEgressSelectorWithMap(map[egressselector.EgressType]utilnet.DialFunc{
		egressselector.ControlPlane: dial,
		egressselector.Cluster:      dial,
	})
}

// refuseKubelet answers logs, exec and port-forward, which would otherwise
// reach a real kubelet on this machine.
func refuseKubelet(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("the sandbox runs no containers")
}
