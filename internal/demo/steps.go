package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// step is one thing that a scene says, does or checks.
type step func(context.Context, *stage) error

// The exit codes that a scene expects.
const (
	succeeds = 0
	saysNo   = 1
)

func say(text string) step {
	return func(_ context.Context, s *stage) error {
		_, err := fmt.Fprintf(s.Out, "\n%s\n", s.style.Paragraph(text))
		return err
	}
}

// write puts a file beside the example's, with which CUE unifies it.
func write(name, text string) step {
	return writeFile(exampleFolder+"/"+name, "package shop\n\n", text)
}

// writeFile shows a file's text, but not its head.
func writeFile(name, head, text string) step {
	return func(_ context.Context, s *stage) error {
		fmt.Fprintf(s.Out, "\n%s\n", s.style.Dim("  // "+name))
		for _, line := range strings.Split(text, "\n") {
			fmt.Fprintln(s.Out, "  "+s.style.Cyan(strings.ReplaceAll(line, "\t", "    ")))
		}
		return os.WriteFile(filepath.Join(s.dir, name), []byte(head+text+"\n"), 0o600)
	}
}

// berth shows and runs a command line, whose arguments hold no spaces.
func berth(code int, line string) step {
	return func(ctx context.Context, s *stage) error {
		fmt.Fprintf(s.Out, "\n%s\n", s.style.Bold("$ berth "+line))
		return s.exec(ctx, code, line, s.Out, s.Err)
	}
}

func (s *stage) exec(ctx context.Context, want int, line string, stdout, stderr io.Writer) error {
	cmd := exec.CommandContext(ctx, s.program, strings.Fields(line)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, stdout, stderr
	cmd.Env = append(os.Environ(), "KUBECONFIG="+s.kubeconfig)
	if s.NoColor {
		cmd.Env = append(cmd.Env, "NO_COLOR=1")
	}
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		return err
	}
	if code := cmd.ProcessState.ExitCode(); code != want {
		return fmt.Errorf("`berth %s` exited with %d, not %d", line, code, want)
	}
	return nil
}

// answer holds the parts of berth's JSON output that scenes check.
type answer struct {
	Forecast []struct {
		Object, Verdict string
		Remedies        json.RawMessage
	}
	Impact   []struct{ Object, Effect string }
	Findings []struct{ Object, Rule string }
	Targets  []answer
}

// refusal runs a read-only command out of sight, to check why berth said no.
func refusal(line, claim string, holds func(answer) bool) step {
	return func(ctx context.Context, s *stage) error {
		s.Busy("checking the outcome")
		defer s.Settle()
		var output bytes.Buffer
		if err := s.exec(ctx, saysNo, line+" -o json", &output, io.Discard); err != nil {
			return err
		}
		var a answer
		if err := json.Unmarshal(output.Bytes(), &a); err != nil {
			return fmt.Errorf("`berth %s -o json`: %w", line, err)
		}
		if !holds(a) && !slices.ContainsFunc(a.Targets, holds) {
			return fmt.Errorf("`berth %s` did not say that %s", line, claim)
		}
		return nil
	}
}

func wedges(line, object, remedy string) step {
	return refusal(line, object+" wedges without "+remedy, func(a answer) bool {
		for _, f := range a.Forecast {
			if f.Object == object {
				return f.Verdict == "wedges" && bytes.Contains(f.Remedies, []byte(remedy))
			}
		}
		return false
	})
}

func finds(line, object, rule string) step {
	return refusal(line, object+" breaks the rule "+rule, func(a answer) bool {
		return slices.Contains(a.Findings, struct{ Object, Rule string }{object, rule})
	})
}

func strands(line, object string) step {
	return refusal(line, object+" would be stranded", func(a answer) bool {
		return slices.Contains(a.Impact, struct{ Object, Effect string }{object, "stranded"})
	})
}
