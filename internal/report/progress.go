package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-k8s/berth/internal/progress"
)

const (
	frameInterval = 100 * time.Millisecond
	maxLiveRows   = 12
	// taskDelay keeps a quick command from flickering.
	taskDelay = time.Second
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Progress draws events. Live, what is still awaited stays in a few redrawn
// rows under the finished lines; otherwise each new event is one plain line.
// Its methods are safe to call from any goroutine.
type Progress struct {
	w     io.Writer
	style Style
	live  bool

	mu      sync.Mutex
	task    string
	phase   string
	began   time.Time // when the first task or event since Close came
	waiting []wait
	drawn   int // the rows that the next draw must erase
	frame   int
	timer   *time.Timer
}

type wait struct {
	object, message string
	since           time.Time
}

// NewProgress returns a Progress that writes to w, which must be a terminal if
// live is set.
func NewProgress(w io.Writer, style Style, live bool) *Progress {
	return &Progress{w: w, style: style, live: live}
}

// Begin names what berth is doing, until another task or Close. It is shown only
// live, once the work has taken a while, and when no event says more.
func (p *Progress) Begin(task string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.task, p.began = task, cmp.Or(p.began, time.Now())
	if p.live && p.timer == nil {
		p.draw("")
	}
}

// Send shows one event. A Waiting event with no object names the current
// phase, which is shown only live, until another replaces it or it ends.
func (p *Progress) Send(event progress.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.began = cmp.Or(p.began, time.Now())
	if p.live && len(event.Series) > 0 {
		event.Message = sparkline(event.Series) + " " + event.Message
	}
	news := p.record(event)
	switch {
	case !p.live:
		if news {
			p.write(p.line(event))
		}
	case event.State != progress.Waiting:
		p.draw(p.line(event))
	case p.timer == nil:
		p.draw("")
	}
}

// Close erases the live rows and forgets what was awaited, so that something
// else can be printed. Send still works afterwards.
func (p *Progress) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.task, p.phase, p.waiting, p.began = "", "", nil, time.Time{}
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	p.draw("")
}

// record updates what is awaited, and reports whether the event deserves a plain line.
func (p *Progress) record(event progress.Event) bool {
	ends := event.State == progress.Done || event.State == progress.Failed
	if event.Object == "" {
		if event.State == progress.Waiting {
			p.phase = event.Message
			return false
		}
		if ends {
			p.phase = ""
		}
		return true
	}
	i := slices.IndexFunc(p.waiting, func(w wait) bool { return w.object == event.Object })
	switch {
	case ends && i >= 0:
		p.waiting = slices.Delete(p.waiting, i, i+1)
	case event.State != progress.Waiting:
	case i < 0:
		p.waiting = append(p.waiting, wait{event.Object, event.Message, time.Now()})
	case p.waiting[i].message == event.Message:
		return false
	default:
		p.waiting[i].message = event.Message
	}
	return true
}

// line is the event's permanent form. A message's later lines are indented.
func (p *Progress) line(event progress.Event) string {
	text := cleanText(event.Message, "    ")
	if event.Object != "" {
		text = defuse(clean(event.Object)) + ": " + text
	}
	return p.style.wrap(p.mark(event.State)+text) + "\n"
}

func (p *Progress) mark(state progress.State) string {
	switch {
	case state == progress.Warning:
		return p.style.Yellow("warning:") + " "
	case state == progress.Failed && p.live:
		return p.style.Red("✗") + " "
	case state == progress.Failed:
		return p.style.Red("failed:") + " "
	case state == progress.Done && p.live:
		return p.style.Green("✓") + " "
	case p.live:
		return "  "
	}
	return ""
}

// draw replaces the live rows with the permanent text and fresh live rows, in
// one write so that nothing flickers.
func (p *Progress) draw(permanent string) {
	var b strings.Builder
	if p.drawn > 0 {
		fmt.Fprintf(&b, "\r\x1b[%dA\x1b[J", p.drawn)
	}
	b.WriteString(permanent)
	rows := p.rows()
	for _, row := range rows {
		b.WriteString(row + "\n")
	}
	p.drawn = len(rows)
	p.write(b.String())
	if (p.drawn > 0 || p.task != "") && p.timer == nil {
		p.timer = time.AfterFunc(frameInterval, p.tick)
	}
}

func (p *Progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	p.frame++
	p.draw("")
}

// rows never wrap or scroll, since either would break the count that erases them.
func (p *Progress) rows() []string {
	columns, lines := TerminalSize(p.w)
	columns, lines = cmp.Or(columns, 80), cmp.Or(lines, 24)
	limit := max(min(maxLiveRows, lines-2), 2)
	var rows []string
	switch {
	case p.phase != "":
		rows = append(rows, p.row(p.phase, p.began, columns))
	case p.task != "" && len(p.waiting) == 0 && time.Since(p.began) >= taskDelay:
		rows = append(rows, p.row(p.task, p.began, columns))
	}
	for i, w := range p.waiting {
		if left := len(p.waiting) - i; len(rows) == limit-1 && left > 1 {
			return append(rows, p.style.Dim(fit(fmt.Sprintf("  and %d more", left), columns-1)))
		}
		rows = append(rows, p.row(w.object+": "+cleanLines(w.message)[0], w.since, columns))
	}
	return rows
}

func (p *Progress) row(text string, since time.Time, columns int) string {
	elapsed := ""
	if age := time.Since(since); age >= 2*time.Second && columns > 20 {
		elapsed = " " + age.Truncate(time.Second).String()
	}
	return p.style.Cyan(string(spinner[p.frame%len(spinner)])) + " " + fit(clean(text), columns-3-len(elapsed)) + p.style.Dim(elapsed)
}

// write ignores errors: a closed stderr is no reason to stop a rollout.
func (p *Progress) write(text string) {
	if text != "" {
		_, _ = io.WriteString(p.w, text)
	}
}
