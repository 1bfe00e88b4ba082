package report

import (
	"fmt"
	"html"
	"io"
	"regexp"
	"strings"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/phrase"
	"github.com/berth-k8s/berth/internal/result"
)

const (
	// commentLimit is in bytes. GitHub takes 65,536 characters, and what is
	// left over lets a workflow add a line of its own.
	commentLimit = 64000
	// itemLimit keeps one object or message from crowding out the rest.
	itemLimit = commentLimit / 4
	cutNote   = "\n> [!NOTE]\n> This plan was cut to fit GitHub's size limit for a comment. `berth plan --full` and `berth plan -o html` show all of it.\n"
)

// comment is Markdown that never outgrows commentLimit.
type comment struct {
	strings.Builder
	cut bool
}

// PlanMarkdown writes a plan as a pull request comment: verdicts first, diffs
// folded, and the most dangerous changes kept if not all fit.
func PlanMarkdown(w io.Writer, plan *result.Plan) error {
	return planComment(plan, commentLimit).writeTo(w)
}

// planComment fits a plan in limit bytes.
func planComment(plan *result.Plan, limit int) *comment {
	c := &comment{}
	c.heading(planTitle(plan), planSummary(plan), planPlace(plan))
	c.section("Forecast", texts(byVerdict(plan.Forecast), c.verdict), limit/3)
	c.section("Findings", texts(errorsFirst(plan.Findings), c.finding), limit/4)
	c.section("Notes", texts(planNotes(plan), c.note), limit/10)
	c.changes(plan.Changes, limit)
	return c
}

func (c *comment) writeTo(w io.Writer) error {
	if c.cut {
		c.WriteString(cutNote)
	}
	_, err := io.WriteString(w, c.String())
	return err
}

func spaceBefore(text string) string { return strings.TrimSuffix(" "+text, " ") }

// heading takes a summary that is Markdown already.
func (c *comment) heading(title, summary, place string) {
	fmt.Fprintf(c, "### %s\n\n**%s**%s\n", c.prose(title), summary, spaceBefore(c.prose(place)))
}

func (c *comment) note(text string) string { return "- " + c.prose(text) + "\n" }

// section writes as many items as fit in room bytes, and counts the rest.
func (c *comment) section(title string, items []string, room int) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintf(c, "\n#### %s\n\n", title)
	for i, item := range items {
		if room -= len(item); room < 0 {
			fmt.Fprintf(c, "\nAnd %d more.\n", len(items)-i)
			c.cut = true
			return
		}
		c.WriteString(item)
	}
}

func (c *comment) verdict(workload result.Forecast) string {
	text := fmt.Sprintf("- **%s** %s", workload.Verdict, codeSpan(workload.Object))
	headline, details := explanation(workload)
	text += spaceBefore(c.prose(headline)) + "\n" + c.list(details, "  ")
	for _, remedy := range workload.Remedies {
		text += "  - **Simulated remedy:** " + c.prose(remedy) + "\n"
	}
	return text
}

func (c *comment) list(sentences []sentence, indent string) string {
	var b strings.Builder
	for _, s := range sentences {
		b.WriteString(indent + "- " + c.prose(s.Text) + "\n" + c.list(s.Under, indent+"  "))
	}
	return b.String()
}

func (c *comment) finding(finding manifest.Finding) string {
	text := "- **" + string(finding.Severity) + "**"
	for _, part := range []string{finding.Position.String(), finding.Object, finding.Field} {
		if part != "" {
			text += " " + codeSpan(c.shorten(part))
		}
	}
	return text + ": " + c.prose(finding.Message) + " (" + c.prose(finding.Rule) + ")\n"
}

// changes names every object that fits before it spends any room on diffs.
func (c *comment) changes(all []result.Change, limit int) {
	changes := byDanger(all)
	items := make([]string, len(changes))
	room := limit - c.Len() - len(cutNote) - 100
	spare := room
	for i, change := range changes {
		items[i] = c.change(change, 0)
		spare -= len(items[i])
	}
	for i, change := range changes {
		if len(change.Fields) == 0 {
			continue
		}
		if spare > 0 {
			if full := c.change(change, min(spare-200, itemLimit)); len(full)-len(items[i]) <= spare {
				spare -= len(full) - len(items[i])
				items[i] = full
				continue
			}
		}
		c.cut = true
	}
	c.section("Changes", items, room)
}

// change folds as much of the diff as fits in room bytes.
func (c *comment) change(change result.Change, room int) string {
	remarks := strings.Join(texts(changeRemarks(change), c.note), "")
	if remarks != "" {
		remarks += "\n"
	}
	if room == 0 || len(change.Fields) == 0 {
		return fmt.Sprintf("**%s** %s\n\n%s", change.Action, codeSpan(change.Object), remarks)
	}
	var body strings.Builder
	rows := diffRows(change.Fields)
	for i, row := range rows {
		sign := row.Sign()
		if row.Op == result.OpChange {
			sign = "!" // GitHub colours this one.
		}
		text := c.shorten(row.Text)
		if body.Len()+len(text) > room {
			fmt.Fprintf(&body, "# and %s\n", phrase.Count(len(rows)-i, "more line"))
			c.cut = true
			break
		}
		body.WriteString(sign + " " + text + "\n")
	}
	fence := backticks(body.String(), 3)
	return fmt.Sprintf("<details><summary><b>%s</b> <code>%s</code></summary>\n\n%sdiff\n%s%s\n\n</details>\n\n%s",
		change.Action, html.EscapeString(clean(change.Object)), fence, body.String(), fence, remarks)
}

func (c *comment) shorten(text string) string {
	short := fit(text, 1000)
	c.cut = c.cut || short != text
	return short
}

var (
	plainWord = regexp.MustCompile(`^[("']?[\pL\pN][\pL\pN.,;%/='"()-]*[:…]?$`)
	autolink  = regexp.MustCompile(`(?i)www\.|gh-\d`)
	listStart = regexp.MustCompile(`^\d+[.)]$`)
)

// prose puts each word that Markdown or GitHub could act on in a code span.
// Escaping would not do: GitHub makes mentions and links from the rendered text.
func (c *comment) prose(text string) string {
	words := strings.Fields(c.shorten(strings.Join(cleanLines(text), " ")))
	for i, word := range words {
		if !plainWord.MatchString(word) || autolink.MatchString(word) || i == 0 && listStart.MatchString(word) {
			words[i] = codeSpan(word)
		}
	}
	return strings.Join(words, " ")
}

func codeSpan(text string) string {
	text = clean(text)
	fence := backticks(text, 1)
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

// backticks returns a fence that nothing in text can close.
func backticks(text string, least int) string {
	run := 0
	for _, r := range text {
		if run++; r != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}
