package split

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// jsonSplitter cuts a stream of JSON values into objects, and lists into their
// items, without the white space. It only counts brackets, and leaves the
// syntax to the decoder. A dump of a large cluster is over a gigabyte, which
// json.Decoder would scan several times on one core.
type jsonSplitter struct {
	emit func(Piece) error

	line, depth       int
	inString, escaped bool
	// inFiller is set in a line between two values: a kubectl warning, or ---.
	inFiller bool

	// itemDepth is the depth inside the list being read, and 0 outside one.
	itemDepth int
	// list is nil outside a value with items, and outer is that value up to them.
	list  *metav1.TypeMeta
	outer []byte

	current []byte
	start   int
}

// JSON emits each object, or each item of a list.
func JSON(r *bufio.Reader, emit func(Piece) error) error {
	s := &jsonSplitter{emit: emit, line: 1}
	block := make([]byte, r.Size())
	for {
		n, readErr := r.Read(block)
		if err := s.scan(block[:n]); err != nil {
			return err
		}
		switch {
		case errors.Is(readErr, io.EOF) && s.depth > 0:
			return ErrTruncated
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil:
			return readErr
		}
	}
}

func (s *jsonSplitter) scan(block []byte) error {
	for _, c := range block {
		switch {
		case s.inString:
			s.current = append(s.current, c)
			s.inString = s.escaped || c != '"'
			s.escaped = !s.escaped && c == '\\'
		case c == ' ' || c == '\t' || c == '\r':
		case c == '\n':
			s.line++
			s.inFiller = false
		case s.inFiller:
		case c == '{' || c == '[':
			s.open(c)
		case s.depth == 0 && (c == 'W' || c == '-'):
			s.inFiller = true
		case s.depth == 0:
			return fmt.Errorf("line %d: there is text that is not JSON between the objects", s.line)
		case c == '}' || c == ']':
			if err := s.close(c); err != nil {
				return err
			}
		case s.depth == s.itemDepth && c == ',':
		default:
			s.current = append(s.current, c)
			s.inString = c == '"'
		}
	}
	return nil
}

func (s *jsonSplitter) open(c byte) {
	if s.depth == 0 || s.depth == s.itemDepth {
		s.start = s.line
	}
	s.depth++
	if c == '[' && s.itemDepth == 0 && (s.depth == 1 || s.depth == 2 && bytes.HasSuffix(s.current, []byte(`"items":`))) {
		s.list, s.outer = &metav1.TypeMeta{}, append(slices.Clone(s.current), c)
		s.itemDepth, s.current = s.depth, s.current[:0]
		return
	}
	s.current = append(s.current, c)
}

func (s *jsonSplitter) close(c byte) error {
	s.current = append(s.current, c)
	s.depth--
	if s.depth < s.itemDepth {
		s.itemDepth = 0
	}
	if s.depth > 0 && s.depth != s.itemDepth {
		return nil
	}
	p := Piece{Data: slices.Clone(s.current), Line: s.start, List: s.list}
	s.current = s.current[:0]
	if s.depth == 0 && s.list != nil {
		_ = json.Unmarshal(append(s.outer, p.Data...), s.list) // a bare array has no type
		s.list = nil
		return nil
	}
	return s.emit(p)
}
