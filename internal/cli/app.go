// Package cli turns flags into calls, and results into reports and an exit
// code. It has one file a command, and no logic of its own.
package cli

import (
	"io"

	"github.com/berth-k8s/berth/internal/report"
)

// Streams are a command's standard input and outputs. Results go to Out, and
// progress, questions and errors to Err.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// app is what every command of one run shares.
type app struct {
	Streams
	cluster clusterFlags
	noColor bool
	display *report.Progress
}
