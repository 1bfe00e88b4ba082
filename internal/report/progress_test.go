package report

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/berth-k8s/berth/internal/progress"
)

func TestPlainProgressSaysEachThingOnce(t *testing.T) {
	var out strings.Builder
	p := NewProgress(&out, Style{}, false)
	send := progress.Func(p.Send).Send
	send("", progress.Waiting, "planning")
	send("Job/a", progress.Waiting, "0 of 1")
	send("Job/a", progress.Waiting, "0 of 1")
	p.Close()
	send("Job/a", progress.Failed, "crashed\nlast line")
	send("", progress.Warning, "slow")
	if want := "Job/a: 0 of 1\nfailed: Job/a: crashed\n    last line\nwarning: slow\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

// screen keeps what a terminal would still show, and the most that was ever erased.
type screen struct {
	rows   []string
	erased int
}

var eraseRows = regexp.MustCompile(`^\r\x1b\[(\d+)A\x1b\[J`)

func (s *screen) Write(data []byte) (int, error) {
	text := string(data)
	if m := eraseRows.FindStringSubmatch(text); m != nil {
		n, _ := strconv.Atoi(m[1])
		for _, row := range s.rows[len(s.rows)-n:] {
			if utf8.RuneCountInString(row) > 80 {
				return 0, fmt.Errorf("a live row wraps: %q", row)
			}
		}
		s.rows, s.erased, text = s.rows[:len(s.rows)-n], max(s.erased, n), text[len(m[0]):]
	}
	s.rows = append(s.rows, strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })...)
	return len(data), nil
}

func TestLiveProgressIsBoundedAndLeavesOnlyResults(t *testing.T) {
	var s screen
	p := NewProgress(&s, Style{}, true)
	send := progress.Func(p.Send).Send
	send("", progress.Waiting, "applying")
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() { send(fmt.Sprint("Job/", i), progress.Waiting, strings.Repeat("long ", 40)) })
	}
	wg.Wait()
	send("Job/7", progress.Done, "ready")
	p.Close()
	send("Job/8", progress.Waiting, "again")
	p.Close()
	if len(s.rows) != 1 || s.rows[0] != "✓ Job/7: ready" || s.erased != maxLiveRows {
		t.Errorf("left %q after erasing up to %d rows", s.rows, s.erased)
	}
}

func TestATaskShowsOnlyWhenItIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s screen
		p := NewProgress(&s, Style{}, true)
		expect := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if got := strings.TrimLeft(strings.Join(s.rows, "\n"), string(spinner)+" "); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		p.Begin("reading")
		expect(taskDelay*3/4, "")
		p.Begin("checking")
		expect(taskDelay*3/4, "checking")
		p.Send(progress.Event{State: progress.Waiting, Message: "forecasting"})
		expect(time.Second, "forecasting 2s")
		p.Close()
		expect(time.Minute, "")
	})
}
