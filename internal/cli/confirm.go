package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
)

// canAsk fails if a question would be needed and nobody is there to answer it.
// Commands call it before they do any work.
func (a *app) canAsk(yes bool) error {
	if yes || isTerminal(a.In) {
		return nil
	}
	return usagef("there is no terminal to ask on: add --yes to go ahead")
}

var errDeclined = errors.New("cancelled: nothing was changed")

// confirm returns nil if yes is set or the user agrees.
func (a *app) confirm(ctx context.Context, yes bool, question string) error {
	if err := a.canAsk(yes); yes || err != nil {
		return err
	}
	a.settle()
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
	return errDeclined
}
