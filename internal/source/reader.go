package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

var errTooLarge = fmt.Errorf("the file is larger than the limit of %d MiB", MaxFileSize>>20)

// Reader reads files up to MaxFileSize. It remembers what standard input and
// other pipes held, since they give it only once. It is safe for concurrent use.
type Reader struct {
	stdin io.Reader
	mutex sync.Mutex
	piped map[string]func() ([]byte, error)
	// provided has the data of names that are no files.
	provided sync.Map
}

// NewReader returns a Reader that takes the path "-" to be stdin.
func NewReader(stdin io.Reader) *Reader {
	return &Reader{stdin: stdin, piped: map[string]func() ([]byte, error){}}
}

// Read returns a file's content, which the caller must not change.
func (r *Reader) Read(path string) ([]byte, error) {
	if data, ok := r.provided.Load(path); ok {
		return data.([]byte), nil
	}
	if path != Stdin {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if info.Mode().IsRegular() {
			return readFile(path, info.Size())
		}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.piped[path] == nil {
		// A failure is remembered too: another read would take what is left for the whole.
		r.piped[path] = sync.OnceValues(func() ([]byte, error) { return r.readPipe(path) })
	}
	return r.piped[path]()
}

func (r *Reader) readPipe(path string) ([]byte, error) {
	switch {
	case path != Stdin:
		return readFile(path, 0)
	case r.stdin == nil:
		return nil, errors.New("standard input is not available here")
	}
	return readAll(r.stdin, 0)
}

func readFile(path string, size int64) ([]byte, error) {
	if size > MaxFileSize {
		return nil, errTooLarge
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readAll(file, size)
}

func readAll(r io.Reader, size int64) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(r, MaxFileSize+1)); err != nil {
		return nil, err
	}
	if buffer.Len() > MaxFileSize {
		return nil, errTooLarge
	}
	return buffer.Bytes(), nil
}
