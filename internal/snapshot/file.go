package snapshot

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"time"
)

// Format is the version of the files that Write makes. Read opens every
// version up to this one.
const Format = 1

const (
	headerKind     = "BerthSnapshot"
	fileAPIVersion = "snapshot.berth.dev/v1"
)

// header is a file's first line. Every format starts with its kind and format,
// so that an older berth can tell what it has met.
type header struct {
	Kind          string       `json:"kind"`
	Format        int          `json:"format"`
	ServerVersion string       `json:"serverVersion,omitempty"`
	Taken         time.Time    `json:"taken,omitzero"`
	Salt          []byte       `json:"salt"`
	Gaps          map[Kind]Gap `json:"gaps,omitempty"`
	NodeGroups    []NodeGroup  `json:"nodeGroups,omitempty"`
	MarksStandIns bool         `json:"marksStandIns,omitempty"`
	// Additions is absent if the workloads' managers are not known.
	Additions map[string]*Additions `json:"additions,omitzero"`
	// Objects counts what follows, by kind. A kind that is not here
	// was unknown to the berth that wrote the file.
	Objects map[Kind]int `json:"objects"`
}

// Write stores the snapshot as gzipped JSON lines: a header, then the objects.
func (s *Snapshot) Write(w io.Writer) error {
	h := header{
		Kind: headerKind, Format: Format, ServerVersion: s.ServerVersion, Taken: s.Taken,
		Salt: s.Salt, Gaps: s.Gaps, NodeGroups: s.NodeGroups, Objects: s.Counts(), MarksStandIns: !s.UnmarkedStandIns,
	}
	if s.Additions != nil {
		h.Additions = map[string]*Additions{}
	}
	for key, find := range s.Additions {
		h.Additions[key] = find()
	}
	buffered := bufio.NewWriterSize(w, bufferBytes)
	zipped := gzip.NewWriter(buffered)
	if err := writeLines(zipped, h); err != nil {
		return err
	}
	for _, sh := range shelves {
		if err := s.writeKind(zipped, sh); err != nil {
			return err
		}
	}
	if err := zipped.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func (s *Snapshot) writeKind(w io.Writer, sh *shelf) error {
	if sh.Kind != Pod {
		return writeLines(w, sh.objects(s)...)
	}
	sets, err := podSetsOf(s.Pods)
	if err != nil {
		return err
	}
	return writeLines(w, sets...)
}

func writeLines[T any](w io.Writer, values ...T) error {
	lines := json.NewEncoder(w)
	for _, value := range values {
		if err := lines.Encode(value); err != nil {
			return err
		}
	}
	return nil
}

// Save writes the snapshot to a file that only its owner can read. A file that
// is there already is replaced whole or not at all.
func (s *Snapshot) Save(path string) error {
	if err := s.save(path); err != nil {
		if pathErr, ok := errors.AsType[*os.PathError](err); ok {
			err = pathErr.Err // its path is the temporary file's
		}
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func (s *Snapshot) save(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		// A device or a pipe must be written to, not replaced.
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(s.Write(file), file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // fails once it is renamed
	if err := errors.Join(s.Write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Counts returns how many objects of each kind the snapshot holds.
func (s *Snapshot) Counts() map[Kind]int {
	counts := make(map[Kind]int, len(shelves))
	for _, sh := range shelves {
		counts[sh.Kind] = len(sh.objects(s))
	}
	return counts
}

// parseHeader returns nil if data is not a snapshot file's header.
func parseHeader(data []byte) (*header, error) {
	var start struct {
		Kind   string          `json:"kind"`
		Format json.RawMessage `json:"format"`
	}
	if isJSON := json.Unmarshal(data, &start) == nil; !isJSON || start.Kind != headerKind {
		return nil, nil
	}
	var format int
	if json.Unmarshal(start.Format, &format) != nil || format < 1 {
		return nil, errors.New("the snapshot's header has no valid format number: take the snapshot again")
	}
	if format > Format {
		return nil, fmt.Errorf("the snapshot is in format %d, newer than this berth reads (%d): upgrade berth, or take the snapshot again with this one", format, Format)
	}
	h := &header{}
	if err := json.Unmarshal(data, h); err != nil {
		return nil, fmt.Errorf("the snapshot's header is damaged: %w", err)
	}
	return h, nil
}

// complete fills in what the header knows, and checks that no object is missing.
func (h *header) complete(s *Snapshot) error {
	s.ServerVersion, s.Taken, s.Salt, s.NodeGroups = h.ServerVersion, h.Taken, h.Salt, h.NodeGroups
	s.UnmarkedStandIns = !h.MarksStandIns
	if h.Additions != nil {
		s.Additions = map[string]func() *Additions{}
	}
	for key, additions := range h.Additions {
		s.Additions[key] = func() *Additions { return additions }
	}
	maps.Copy(s.Gaps, h.Gaps)
	counts := s.Counts()
	for _, sh := range shelves {
		want, known := h.Objects[sh.Kind]
		if !known {
			s.Gaps[sh.Kind] = Gap{Reason: NotRead}
		}
		if counts[sh.Kind] < want {
			return fmt.Errorf("%w (it has %d of its %d %s)", ErrTruncated, counts[sh.Kind], want, sh.Resource.Resource)
		}
	}
	return nil
}
