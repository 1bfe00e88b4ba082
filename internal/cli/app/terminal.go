package app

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

// IsTerminal reports whether a person is at the other end of a stream.
func IsTerminal[S any](stream S) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Style returns how to write to one of the streams.
func (a *App) Style(w io.Writer) report.Style {
	columns, _ := report.TerminalSize(w)
	return report.NewStyle(IsTerminal(w) && !a.NoColor && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb").Wrapped(columns)
}

// openDisplay returns what draws progress.
func (a *App) openDisplay() *report.Progress {
	if a.display == nil {
		live := IsTerminal(a.Err) && os.Getenv("TERM") != "dumb" && !a.Cluster.verbose
		a.display = report.NewProgress(a.Err, a.Style(a.Err), live)
	}
	return a.display
}

// Progress returns where to send progress events. Call Settle before printing.
func (a *App) Progress() progress.Func {
	display := a.openDisplay()
	return func(event progress.Event) { display.Send(Masked(a, event)) }
}

// Busy names the work that follows, which a terminal shows if it takes a while.
// Call Settle before printing.
func (a *App) Busy(task string) { a.openDisplay().Begin(task) }

// Settle takes live progress off the terminal, until the next task or event.
func (a *App) Settle() {
	if a.display != nil {
		a.display.Close()
	}
}

// BeginOutput precedes a long result. Only a file can be written under live
// progress, since the other end of a pipe may be on the same terminal.
func (a *App) BeginOutput() {
	if file, ok := a.Out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			a.Busy("writing")
			return
		}
	}
	a.Settle()
}

// sayIfSlow stands in for Busy where another program may use the terminal, as a
// credential plugin does. It prints one line, and erases none.
func (a *App) sayIfSlow(message string) (stop func()) {
	a.Settle()
	if !IsTerminal(a.Err) {
		return func() {}
	}
	said := make(chan struct{})
	timer := time.AfterFunc(slowConnection, func() {
		fmt.Fprintln(a.Err, a.Style(a.Err).Dim(message))
		close(said)
	})
	return func() {
		if !timer.Stop() {
			<-said
		}
	}
}

// Stdin is standard input, read for a task. It holds progress back until the first bytes
// come, because what writes them may be asking for a password.
func (a *App) Stdin(task string) io.Reader { return &awaitedInput{owner: a, task: task} }

type awaitedInput struct {
	owner   *App
	task    string
	flowing bool
}

func (in *awaitedInput) Read(buffer []byte) (int, error) {
	if !in.flowing {
		in.flowing = true
		in.owner.Settle()
		if !IsTerminal(in.owner.In) {
			defer in.owner.Busy(in.task)
		}
	}
	return in.owner.In.Read(buffer)
}
