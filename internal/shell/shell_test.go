package shell

import "testing"

func TestJoin(t *testing.T) {
	got := Join("--set", "a.b/c=d", "", "two words", "$HOME", "it's", "=ls")
	if want := `--set a.b/c=d '' 'two words' '$HOME' 'it'\''s' '=ls'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
