package snapshot

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/snapshot/split"
)

const bufferBytes = 256 << 10

// The ways in which a file can be unfit for a forecast.
var (
	ErrTruncated   = split.ErrTruncated
	ErrNoNodes     = errors.New("it holds no nodes, so nothing can be forecast: use berth snapshot, or add nodes to the kinds that kubectl gets")
	errNotSnapshot = errors.New("this is neither a berth snapshot nor the output of kubectl get -o yaml or -o json")
	errNoKind      = fmt.Errorf("an object has no kind: %w", errNotSnapshot)
)

// Load reads a file that Write made, or a dump from kubectl get.
func Load(path string) (*Snapshot, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("snapshot: %w", err)
	}
	defer func() { _ = file.Close() }()
	return Read(path, file)
}

// Read is Load from a stream, with a name for its errors. A dump may be YAML or
// JSON, gzipped or not, UTF-8 or UTF-16, and several joined together.
func Read(name string, r io.Reader) (*Snapshot, error) {
	s, err := read(r)
	if isDamage(err) {
		err = ErrTruncated
	}
	if err == nil && len(s.Nodes) == 0 {
		err = ErrNoNodes
	}
	if err != nil {
		return nil, fmt.Errorf("snapshot %s: %w", name, err)
	}
	return s, nil
}

func isDamage(err error) bool {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	return corrupt || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader)
}

// loader decodes pieces on every core while the input is still being split.
type loader struct {
	builder *Builder
	decode  func(split.Piece) error
	header  *header
	pieces  int
	workers *errgroup.Group
	failed  context.Context
	batch   []split.Piece
	bytes   int

	mu sync.Mutex
	// untyped are the items that wait for their list's type.
	untyped []split.Piece
}

func read(r io.Reader) (*Snapshot, error) {
	text, err := openText(r)
	if err != nil {
		return nil, err
	}
	l := &loader{builder: NewBuilder()}
	l.workers, l.failed = errgroup.WithContext(context.Background())
	l.workers.SetLimit(runtime.GOMAXPROCS(0) + 1)

	if looksLikeJSON(text) {
		l.decode = l.decodeJSON
		err = split.JSON(text, l.takeJSON)
	} else {
		l.decode = l.decodeYAML
		err = split.YAML(text, l.take)
	}
	if err := l.wait(err, text); err != nil {
		return nil, err
	}

	for _, p := range l.untyped {
		if err := l.decodeObject(p.Data, *p.List); err != nil {
			return nil, fmt.Errorf("line %d: %w", p.Line, err)
		}
	}

	s := l.builder.Finish()
	if l.header != nil {
		return s, l.header.complete(s)
	}
	for kind, count := range s.Counts() {
		// The autoscaler's status may have been added to a dump by itself.
		if count == 0 || kind == ConfigMap && count == 1 && s.ConfigMaps[0].Name == AutoscalerStatusName {
			s.Gaps[kind] = Gap{Reason: NotInDump}
		}
	}
	return s, nil
}

// wait returns the error that best explains a failure: damage to the file comes
// before whatever it made the decoder say.
func (l *loader) wait(splitErr error, rest io.Reader) error {
	if splitErr == nil {
		l.flush()
	}
	decodeErr := l.workers.Wait()
	if splitErr == nil && decodeErr == nil {
		return nil
	}
	if _, err := io.Copy(io.Discard, rest); isDamage(err) {
		return err
	}
	if decodeErr == nil || errors.Is(splitErr, ErrTruncated) {
		return splitErr
	}
	return decodeErr
}

func (l *loader) takeJSON(p split.Piece) error {
	if l.pieces == 0 {
		h, err := parseHeader(p.Data)
		if h != nil || err != nil {
			l.header, l.builder.stored = h, true
			l.pieces++
			return err
		}
	}
	return l.take(p)
}

func (l *loader) take(p split.Piece) error {
	l.pieces++
	l.batch, l.bytes = append(l.batch, p), l.bytes+len(p.Data)
	if l.bytes >= bufferBytes {
		l.flush()
	}
	return l.failed.Err()
}

func (l *loader) flush() {
	batch := l.batch
	l.batch, l.bytes = nil, 0
	l.workers.Go(func() error {
		for _, p := range batch {
			if err := l.decode(p); err != nil {
				return err
			}
		}
		return nil
	})
}

// typeFirst matches an object that starts with its type, as kubectl's and
// Write's do. That saves decoding each one twice.
var typeFirst = regexp.MustCompile(`^\{"(apiVersion|kind)":"([\w./-]+)","(apiVersion|kind)":"([\w./-]+)"`)

func typeOf(data []byte) (metav1.TypeMeta, error) {
	if bytes.HasPrefix(data, []byte(`{"apiVersion":"v1","kind":"Pod",`)) {
		return metav1.TypeMeta{APIVersion: "v1", Kind: string(Pod)}, nil
	}
	if m := typeFirst.FindSubmatch(data[:min(len(data), 128)]); m != nil && !bytes.Equal(m[1], m[3]) {
		if string(m[1]) == "kind" {
			return metav1.TypeMeta{Kind: string(m[2]), APIVersion: string(m[4])}, nil
		}
		return metav1.TypeMeta{APIVersion: string(m[2]), Kind: string(m[4])}, nil
	}
	var t metav1.TypeMeta
	err := json.Unmarshal(data, &t)
	if _, wrongShape := errors.AsType[*json.UnmarshalTypeError](err); wrongShape {
		err = errNotSnapshot
	}
	return t, err
}

func (l *loader) decodeJSON(p split.Piece) error {
	err := l.decodeObject(p.Data, metav1.TypeMeta{})
	if errors.Is(err, errNoKind) && p.List != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.untyped = append(l.untyped, p)
	} else if err != nil {
		return fmt.Errorf("line %d: %w", p.Line, err)
	}
	return nil
}

func (l *loader) decodeObject(data []byte, list metav1.TypeMeta) error {
	t, err := typeOf(data)
	if err != nil {
		return err
	}
	if t.Kind == "" {
		t = metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}
	}
	if t.Kind == "" {
		return errNoKind
	}
	if !strings.HasSuffix(t.Kind, "List") {
		return l.builder.addJSON(t.GroupVersionKind(), data)
	}
	var nested struct {
		Items []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(data, &nested); err != nil {
		return err
	}
	for _, item := range nested.Items {
		if err := l.decodeObject(item, t); err != nil {
			return err
		}
	}
	return nil
}

// openText undoes compression and transcodes to UTF-8.
func openText(r io.Reader) (*bufio.Reader, error) {
	text := bufio.NewReaderSize(r, bufferBytes)
	if _, err := text.Peek(1); errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty")
	} else if err != nil {
		return nil, err
	}
	if startsWith(text, "\x1f") {
		unzipped, err := gzip.NewReader(text)
		if err != nil {
			return nil, err
		}
		text = bufio.NewReaderSize(unzipped, bufferBytes)
	}
	return bufio.NewReaderSize(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), bufferBytes), nil
}

func startsWith(r *bufio.Reader, prefix string) bool {
	start, _ := r.Peek(len(prefix)) // an error comes back on the next read
	return string(start) == prefix
}

// jsonStart allows for the warnings that kubectl prints before its output, and
// tells JSON from YAML's flow style by the quoted key.
var jsonStart = regexp.MustCompile(`^(\s*Warning: .*\n)*\s*(\[\s*)?\{\s*("|$)`)

func looksLikeJSON(r *bufio.Reader) bool {
	start, _ := r.Peek(4096) // an error comes back on the next read
	return jsonStart.Match(start)
}
