package controlplane

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"

	"github.com/berth-k8s/berth/internal/sandbox"
)

const (
	etcdName              = "etcd"
	apiServerName         = "kube-apiserver"
	controllerManagerName = "kube-controller-manager"
	schedulerName         = "kube-scheduler"
)

// A simulated node never fails by itself, and the usual heartbeat of ten
// seconds would be 100 writes a second on 1,000 nodes.
const (
	heartbeat       = 10 * time.Minute
	nodeGracePeriod = 6 * heartbeat
)

// RunComponent runs one of the supervisor's children in this process.
func RunComponent(ctx context.Context, name string, folder sandbox.Folder, flags []string) error {
	lock, err := folder.Join(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	// User agents, and so the field managers that tools look for, come from the program's name.
	os.Args[0] = name

	switch name {
	case etcdName:
		return runEtcd(folder)
	case apiServerName:
		return runAPIServer(ctx, folder, flags)
	case controllerManagerName:
		return execute(controllermanager.NewControllerManagerCommand(), flags)
	case schedulerName:
		return execute(scheduler.NewSchedulerCommand(), flags)
	}
	return fmt.Errorf("unknown component %q", name)
}

func execute(cmd *cobra.Command, flags []string) error {
	cmd.SetArgs(flags)
	return cmd.Execute()
}

// clientFlags run the scheduler or the controller manager unthrottled, and
// with no listener.
func clientFlags(folder sandbox.Folder) []string {
	return []string{
		"--kubeconfig=" + folder.Kubeconfig(),
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=5000",
		"--kube-api-burst=5000",
	}
}

func controllerManagerFlags(folder sandbox.Folder) []string {
	return append(clientFlags(folder),
		"--root-ca-file="+folder.Data(clusterCA+certSuffix),
		"--service-account-private-key-file="+folder.Data(serviceAccountKey),
		"--node-monitor-grace-period="+nodeGracePeriod.String(),
		// Its default is a system folder, which it would create.
		"--flex-volume-plugin-dir="+folder.Data("volume-plugins"),
		// These two serve real kubelets alone, and write to every node.
		"--controllers=*,-ttl-controller,-persistentvolume-attach-detach-controller",
	)
}
