package app

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/berth-k8s/berth/internal/report"
)

// CanAsk fails if a question would be needed and nobody is there to answer it.
// Commands call it before they do any work.
func (a *App) CanAsk(yes bool) error {
	if yes || IsTerminal(a.In) {
		return nil
	}
	return Usagef("there is no terminal to ask on: add --yes to go ahead")
}

// ErrDeclined is the answer no to a question.
var ErrDeclined = errors.New("cancelled: nothing was changed")

// Confirm shows a plan, where it cannot spoil the JSON, and returns nil if yes is set or the user agrees.
func (a *App) Confirm(ctx context.Context, output Output, yes bool, question string, show func(io.Writer, report.Style)) error {
	a.Settle()
	if output.Format == FormatText {
		show(a.Out, a.Style(a.Out))
	} else if !yes {
		show(a.Err, a.Style(a.Err))
	}
	if err := a.CanAsk(yes); yes || err != nil {
		return err
	}
	fmt.Fprintf(a.Err, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		// A read error leaves no answer, which declines.
		line, _ := bufio.NewReader(a.In).ReadString('\n')
		answers <- line
	}()
	select {
	case answer := <-answers:
		if !strings.HasSuffix(answer, "\n") {
			fmt.Fprintln(a.Err)
		}
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		fmt.Fprintln(a.Err)
	}
	return ErrDeclined
}
