// Package demo shows berth at work. It runs the real commands on the embedded
// example in a throwaway sandbox, and checks that each did what it was said to.
// It touches no other cluster, and leaves nothing behind.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-k8s/berth/examples/shop"
	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/report"
	"github.com/berth-k8s/berth/internal/sandbox"
)

// ErrNoSandbox marks a failure that came before the first scene.
var ErrNoSandbox = errors.New("the demo has no cluster")

// Run plays every scene with the commands of the program at that path, and cleans up however that ends.
func Run(ctx context.Context, a *app.App, program string) (err error) {
	dir, err := os.MkdirTemp("", "berth-demo-")
	if err != nil {
		return err
	}
	s := &stage{App: a, program: program, style: a.Style(a.Out), dir: dir}
	defer func() { err = errors.Join(err, s.strike(context.WithoutCancel(ctx))) }()

	if err := s.setUp(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrNoSandbox, err)
	}
	for i, scene := range scenes {
		fmt.Fprintf(s.Out, "\n%s\n", s.style.Bold(fmt.Sprintf("== %d of %d: %s", i+1, len(scenes), scene.title)))
		for _, step := range scene.steps {
			if err := step(ctx, s); err != nil {
				return fmt.Errorf("scene %d: %w", i+1, errors.Join(ctx.Err(), err))
			}
		}
	}
	fmt.Fprintf(s.Out, "\n%s\n", s.style.Bold("== Next"))
	fmt.Fprintln(s.Out, "Try your own manifests, with no cluster of your own:")
	fmt.Fprintln(s.Out, "  berth apply -r NAME ./deploy --sandbox")
	return nil
}

// stage is the folder and the cluster that the scenes play on.
type stage struct {
	*app.App
	program    string
	style      report.Style
	dir        string
	kubeconfig string
	client     kubernetes.Interface
}

func (s *stage) sandboxDir() string { return filepath.Join(s.dir, "sandbox") }

func (s *stage) setUp(ctx context.Context) error {
	if err := os.CopyFS(filepath.Join(s.dir, exampleFolder), shop.Files); err != nil {
		return err
	}
	fmt.Fprintln(s.Out, "Starting a throwaway cluster: a real control plane, with simulated nodes.\nNo container runs in it.")
	s.Busy("waiting for the control plane")
	info, err := sandbox.Up(ctx, sandbox.Options{Dir: s.sandboxDir(), Throwaway: true})
	s.Settle()
	if err != nil {
		return err
	}
	fmt.Fprintf(s.Out, "Kubernetes %s is ready, with %d nodes in %d zones.\n", info.Version, info.Nodes, info.Zones)
	s.kubeconfig = info.Kubeconfig
	config, err := clientcmd.BuildConfigFromFlags("", info.Kubeconfig)
	if err != nil {
		return err
	}
	s.client, err = kubernetes.NewForConfig(config)
	return err
}

func (s *stage) strike(ctx context.Context) error {
	s.Busy("stopping the cluster")
	stopped, err := sandbox.Down(ctx, s.sandboxDir())
	s.Settle()
	if err != nil {
		return err
	}
	if stopped {
		fmt.Fprintln(s.Out, "\nThe throwaway cluster is gone.")
	}
	return os.RemoveAll(s.dir)
}
