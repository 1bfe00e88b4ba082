package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/report"
)

// slowConnection is how long reaching a cluster may take before a terminal is told.
const slowConnection = 1500 * time.Millisecond

func isTerminal[S any](stream S) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// style returns how to write to one of the streams.
func (a *app) style(w io.Writer) report.Style {
	columns, _ := report.TerminalSize(w)
	return report.NewStyle(isTerminal(w) && !a.noColor && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb").Wrapped(columns)
}

func (a *app) openDisplay() *report.Progress {
	if a.display == nil {
		live := isTerminal(a.Err) && os.Getenv("TERM") != "dumb" && !a.cluster.verbose
		a.display = report.NewProgress(a.Err, a.style(a.Err), live)
	}
	return a.display
}

// progress returns where to send progress events. Call settle before printing.
func (a *app) progress() progress.Func { return a.openDisplay().Send }

// busy names the work that follows, which a terminal shows if it takes a while.
// Call settle before printing.
func (a *app) busy(task string) { a.openDisplay().Begin(task) }

// settle takes live progress off the terminal, until the next task or event.
func (a *app) settle() {
	if a.display != nil {
		a.display.Close()
	}
}

// beginOutput precedes a long result. Only a file can be written under live
// progress, since the other end of a pipe may be on the same terminal.
func (a *app) beginOutput() {
	if file, ok := a.Out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			a.busy("writing")
			return
		}
	}
	a.settle()
}

// sayIfSlow stands in for busy where another program may use the terminal, as a
// credential plugin does. It prints one line, and erases none.
func (a *app) sayIfSlow(message string) (stop func()) {
	a.settle()
	if !isTerminal(a.Err) {
		return func() {}
	}
	said := make(chan struct{})
	timer := time.AfterFunc(slowConnection, func() {
		fmt.Fprintln(a.Err, a.style(a.Err).Dim(message))
		close(said)
	})
	return func() {
		if !timer.Stop() {
			<-said
		}
	}
}

// awaitedInput is standard input. It holds progress back until the first bytes
// come, because what writes them may be asking for a password.
type awaitedInput struct {
	app     *app
	task    string
	flowing bool
}

func (in *awaitedInput) Read(buffer []byte) (int, error) {
	if !in.flowing {
		in.flowing = true
		in.app.settle()
		if !isTerminal(in.app.In) {
			defer in.app.busy(in.task)
		}
	}
	return in.app.In.Read(buffer)
}
