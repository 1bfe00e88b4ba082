package controlplane

import (
	"context"
	"encoding/json"
	"fmt"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	etcdclient "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/controlplane/twin"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/snapshot"
)

// restoreWriters is how many puts are in flight, which etcd commits together.
const restoreWriters = 64

// originalsFile takes a twin's original pod templates to the API server.
const originalsFile = "originals.json"

// restore fills an empty etcd with the twin of a snapshot.
func restore(ctx context.Context, folder sandbox.Folder, etcdAddress string, s *snapshot.Snapshot) error {
	cluster, err := twin.New(s)
	if err != nil {
		return err
	}
	if err := cluster.SaveOriginals(folder.Data(originalsFile)); err != nil {
		return err
	}
	tlsConfig, err := transport.TLSInfo{
		CertFile:      folder.Data(etcdClient + certSuffix),
		KeyFile:       folder.Data(etcdClient + keySuffix),
		TrustedCAFile: folder.Data(etcdCA + certSuffix),
	}.ClientConfig()
	if err != nil {
		return err
	}
	client, err := etcdclient.New(etcdclient.Config{
		Endpoints: []string{"https://" + etcdAddress}, TLS: tlsConfig, DialOptions: []grpc.DialOption{grpc.WithNoProxy()},
	})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // Every put has been answered.

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(restoreWriters)
	for key, object := range cluster.Records() {
		group.Go(func() error {
			// The API server reads JSON in storage as it does protobuf.
			value, err := json.Marshal(object)
			if err == nil {
				_, err = client.Put(ctx, key, string(value))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func countZones(nodes []*corev1.Node) int {
	zones := sets.New[string]()
	for _, node := range nodes {
		zones.Insert(node.Labels[corev1.LabelTopologyZone])
	}
	return zones.Delete("").Len()
}
