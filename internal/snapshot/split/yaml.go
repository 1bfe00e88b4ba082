package split

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// yamlSplitter cuts YAML into documents, and a list in block style into its
// items, by indentation alone. Parsed whole, a dump takes thirty times its size.
type yamlSplitter struct {
	emit func(Piece) error
	line int

	// top is the document without its items.
	top      Piece
	hasItems bool
	// listType is as much of the document's type as has been read.
	listType *metav1.TypeMeta

	inItems bool
	// marker starts each item: its indentation and a dash.
	marker []byte
	item   Piece
	// anchored is set once an item has an anchor. Later items may refer to it,
	// so the rest of the list stays in one piece.
	anchored bool
}

var (
	documentBreak = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	itemsKey      = regexp.MustCompile(`^items:\s*(#.*)?\s*$`)
	typeKey       = regexp.MustCompile(`^(kind|apiVersion):\s*["']?([\w./-]+)`)
	anchor        = regexp.MustCompile(`[:-] &[\w-]+(\s|$)`)
)

// YAML emits each document, or each item of a list in block style.
func YAML(r *bufio.Reader, emit func(Piece) error) error {
	s := &yamlSplitter{emit: emit, listType: &metav1.TypeMeta{}}
	for {
		line, readErr := r.ReadSlice('\n')
		if errors.Is(readErr, bufio.ErrBufferFull) {
			start := bytes.Clone(line)
			line, readErr = r.ReadBytes('\n')
			line = append(start, line...)
		}
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		s.line++
		if err := s.take(line); err != nil {
			return err
		}
		if readErr != nil {
			return s.endDocument()
		}
	}
}

func (s *yamlSplitter) take(line []byte) error {
	content := bytes.TrimLeft(line, " \t\r\n")
	blank := len(content) == 0 || content[0] == '#'
	atMargin := !blank && len(content) == len(line)

	switch {
	case atMargin && documentBreak.Match(line):
		return s.endDocument()
	case atMargin && bytes.HasPrefix(line, []byte("Warning: ")):
		return nil
	case s.inItems && (!atMargin || line[0] == '-'):
		return s.takeItemLine(line, content, blank)
	case atMargin:
		return s.takeTopKey(line)
	case !blank || len(s.top.Data) > 0:
		s.top.add(line, s.line)
	}
	return nil
}

func (s *yamlSplitter) takeTopKey(line []byte) error {
	if err := s.endItem(); err != nil {
		return err
	}
	s.inItems = false
	if m := typeKey.FindSubmatch(line); m != nil {
		// A second type means that dumps were joined with no --- between them.
		if *s.typeField(m[1]) != "" {
			if err := s.endDocument(); err != nil {
				return err
			}
		}
		*s.typeField(m[1]) = string(m[2])
	}
	if itemsKey.Match(line) {
		s.inItems, s.hasItems, s.marker, s.anchored = true, true, nil, false
		return nil
	}
	s.top.add(line, s.line)
	return nil
}

func (s *yamlSplitter) typeField(key []byte) *string {
	if string(key) == "kind" {
		return &s.listType.Kind
	}
	return &s.listType.APIVersion
}

func (s *yamlSplitter) takeItemLine(line, content []byte, blank bool) error {
	if s.marker == nil {
		if blank {
			return nil
		}
		s.marker = append(bytes.Clone(line[:len(line)-len(content)]), '-')
	}
	if !s.anchored && bytes.HasPrefix(line, s.marker) {
		if err := s.endItem(); err != nil {
			return err
		}
	}
	if bytes.IndexByte(content, '&') >= 0 && anchor.Match(content) {
		s.anchored = true
	}
	s.item.add(line, s.line)
	return nil
}

func (s *yamlSplitter) endItem() error {
	item := s.item
	s.item = Piece{}
	if len(item.Data) == 0 {
		return nil
	}
	item.List = s.listType
	return s.emit(item)
}

func (s *yamlSplitter) endDocument() error {
	// kubectl writes a list's kind after its items, so a cut takes it away.
	if s.hasItems && !strings.HasSuffix(s.listType.Kind, "List") {
		return ErrTruncated
	}
	if err := s.endItem(); err != nil {
		return err
	}
	top, hasItems := s.top, s.hasItems
	*s = yamlSplitter{emit: s.emit, line: s.line, listType: &metav1.TypeMeta{}}
	if hasItems || len(top.Data) == 0 {
		return nil
	}
	return s.emit(top)
}

func (p *Piece) add(line []byte, number int) {
	if len(p.Data) == 0 {
		p.Line = number
	}
	p.Data = append(p.Data, line...)
}
