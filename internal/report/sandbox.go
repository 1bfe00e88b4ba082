package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/sandbox"
)

// Sandbox describes a running sandbox, and how to use it.
func Sandbox(w io.Writer, style Style, info sandbox.Info) {
	state, shape := "ready", phrase.Count(info.Nodes, "node")
	if !info.Started {
		state = "already running"
	}
	if info.Zones > 0 {
		shape += " in " + phrase.Count(info.Zones, "zone")
	}
	if info.Snapshot != "" {
		shape += ", a twin of " + style.Text(info.Snapshot)
	}
	fmt.Fprintln(w, style.wrap(fmt.Sprintf("The sandbox is %s: Kubernetes %s, %s. No container runs in it.", state, style.Text(info.Version), shape)))
	fmt.Fprintln(w, "Give berth --sandbox. For kubectl and helm:")
	fmt.Fprintf(w, "  export KUBECONFIG='%s'\n", style.Text(strings.ReplaceAll(info.Kubeconfig, "'", `'\''`)))
}
