package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// DirVariable is the environment variable that names the sandbox's folder.
const DirVariable = "BERTH_SANDBOX_DIR"

// Every name starts with entryPrefix, so that nothing of the user's is deleted
// where the folder holds other things too.
const (
	entryPrefix = "berth-"
	// dataDir holds all that one run of the cluster writes.
	dataDir = entryPrefix + "cluster"
	// controlLock makes commands take turns.
	controlLock = entryPrefix + "control.lock"
	// supervisorLock is held for as long as the recorded process id is the supervisor's.
	supervisorLock = entryPrefix + "supervisor.lock"
	// membersLock is shared by the supervisor's children.
	membersLock = entryPrefix + "members.lock"

	pidFile     = "pid"
	stateFile   = "state.json"
	stateFormat = 1
)

// Folder is the absolute path of a sandbox's folder, through which berth and
// berth-sandbox talk to each other.
type Folder string

// State is what a sandbox publishes once it is ready.
type State struct {
	Format int `json:"format"`
	// Address is the API server's host and port.
	Address string `json:"address"`
	// Version is that of Kubernetes.
	Version string `json:"version"`
	// Nodes and Zones are the counts that it started with.
	Nodes int `json:"nodes"`
	Zones int `json:"zones"`
	// Snapshot is the file of which it is a twin, if any.
	Snapshot string `json:"snapshot,omitempty"`
}

// IsTwinOf reports whether the sandbox was built from the file at this path.
func (s State) IsTwinOf(snapshot string) bool {
	path, err := filepath.Abs(snapshot)
	return err == nil && path == s.Snapshot
}

// Locate returns dir, else $BERTH_SANDBOX_DIR, else a folder in the user's cache.
func Locate(dir string) (Folder, error) {
	dir = cmp.Or(dir, os.Getenv(DirVariable))
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("no folder for the sandbox (%w): set %s", err, DirVariable)
		}
		dir = filepath.Join(cache, "berth", "sandbox")
	}
	abs, err := filepath.Abs(dir)
	return Folder(abs), err
}

// Data returns the path of a file that lasts as long as the cluster does.
func (f Folder) Data(name string) string { return filepath.Join(string(f), dataDir, name) }

// Kubeconfig returns the path of the administrator's kubeconfig.
func (f Folder) Kubeconfig() string { return f.Data("kubeconfig") }

// Log returns the path of a process's log.
func (f Folder) Log(process string) string { return f.Data(process + ".log") }

// RemoveData deletes the cluster's objects, credentials and logs.
func (f Folder) RemoveData() error { return os.RemoveAll(f.Data("")) }

// Supervise marks this process as the folder's supervisor, until the lock is released.
func (f Folder) Supervise(ctx context.Context) (*Lock, error) {
	lock, err := waitLock(ctx, f.join(supervisorLock), exclusive)
	if err != nil {
		return nil, err
	}
	if err := writeAtomically(f.Data(pidFile), []byte(strconv.Itoa(os.Getpid()))); err != nil {
		lock.Release()
		return nil, err
	}
	return lock, nil
}

// Join marks this process as one that Down has to wait for, until the lock is released.
func (f Folder) Join(ctx context.Context) (*Lock, error) {
	return waitLock(ctx, f.join(membersLock), shared)
}

// Publish announces that the sandbox is ready.
func (f Folder) Publish(state State) error {
	state.Format = stateFormat
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return writeAtomically(f.Data(stateFile), data)
}

func (f Folder) readState() (State, error) {
	data, err := os.ReadFile(f.Data(stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return State{}, ErrNotRunning
	}
	if err != nil {
		return State{}, err
	}
	var state State
	if err := json.Unmarshal(data, &state); err != nil || state.Format != stateFormat {
		return State{}, fmt.Errorf("the sandbox in %s belongs to another version of berth: run `berth sandbox down`", f)
	}
	return state, nil
}

func (f Folder) readPID() (int, error) {
	data, err := os.ReadFile(f.Data(pidFile))
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(string(data))
	if err != nil || pid <= 1 {
		return 0, fmt.Errorf("%s holds no process id", f.Data(pidFile))
	}
	return pid, nil
}

// create makes the folder and closes it to other users. One that holds other
// files keeps its mode, since the data has a private folder of its own.
func (f Folder) create() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(string(f))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), entryPrefix) {
			return nil
		}
	}
	return os.Chmod(string(f), 0o700)
}

func (f Folder) join(name string) string { return filepath.Join(string(f), name) }

func writeAtomically(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
