package report

import (
	"strings"
	"testing"
)

func TestFit(t *testing.T) {
	for text, want := range map[string]string{"abcde": "abcde", "abcdef": "abcd…", "日本語": "日本…", "a日本語": "a日…"} {
		if got := fit(text, 5); got != want {
			t.Errorf("fit(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestWrapBreaksBetweenWordsOnATerminalAlone(t *testing.T) {
	const prose = "No node takes the next pod: 3 nodes hold an old web pod, which repels it by anti-affinity."
	long := strings.Repeat("x", 50)
	want := "  No node takes the next pod: 3 nodes\n      hold an old web pod, which repels\n      it by anti-affinity.\n" + long + "\n"
	for _, colour := range []bool{false, true} {
		style := NewStyle(colour).Wrapped(40)
		if got := colourCode.ReplaceAllString(style.wrap("  "+style.Red(prose)+"\n"+long+"\n"), ""); got != want {
			t.Errorf("got:\n%s", got)
		}
	}
	if got := (Style{}).wrap(prose); got != prose {
		t.Errorf("a log got:\n%s", got)
	}
}
