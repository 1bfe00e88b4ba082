// Package source turns what the user names (files, folders, CUE packages,
// kustomizations and charts) into objects that know where they were written.
// Each format has its reader in a package below this one. It writes no file,
// and uses the network only for what a source itself names.
package source

import (
	"context"
	"errors"
	"math"

	"github.com/berth-k8s/berth/internal/manifest"
	"github.com/berth-k8s/berth/internal/mask"
	"github.com/berth-k8s/berth/internal/source/chart"
	"github.com/berth-k8s/berth/internal/source/document"
	"github.com/berth-k8s/berth/internal/source/remote"
	"github.com/berth-k8s/berth/internal/source/watchdog"
)

// Limits on the input, besides those of packages document and watchdog.
const (
	MaxFileSize = 128 << 20
	MaxObjects  = 200_000
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// The rules that loading reports under, besides those of each reader.
const (
	RuleUnreadable = "unreadable"
	RuleDuplicate  = "duplicate-object"
)

// Options says how to read and evaluate the sources.
type Options struct {
	// Reader gives standard input, and lets a second Load see the same pipes.
	// Without one there is no standard input.
	Reader *Reader

	// Target is what charts are rendered for. Its namespace also decides
	// whether an object that names none repeats one that does.
	Target chart.Target
	// Values are for charts, and their Files for CUE too.
	Values chart.Values
	// Layered lets a values file override those before it for CUE, as it does for a chart.
	Layered bool
	// Tags and Expressions are the -t and -e of cue export.
	Tags, Expressions []string

	Remote Remote
	// WithoutKeys makes do with stand-ins for values that sops cannot decrypt here. Such a result must not be applied.
	WithoutKeys bool

	Limits watchdog.Limits

	files *decrypter
}

// Result is everything that the sources hold.
type Result struct {
	// Objects are in the order read. If Findings holds an error, some may be missing.
	Objects  []*manifest.Object
	Findings []manifest.Finding
	Skipped  []Skipped
	// Files says what each file gave, so that a prune can tell absence from accident.
	Files  []manifest.SourceFile
	Charts []chart.Result
	// Decrypted are the values that sops had encrypted, sorted.
	Decrypted []string

	hasStandIns, leftOut bool
}

// Skipped is something in a folder that was passed over.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// UsageError is an option that does not fit the sources given.
type UsageError struct{ message string }

func (e *UsageError) Error() string { return e.message }

// Parse reads YAML or JSON text whose positions carry the given name. Unlike
// Load it leaves objects exactly as written, with any status and any repeats.
func Parse(name string, data []byte) ([]*manifest.Object, []manifest.Finding) {
	file := document.Read(name, data)
	return file.Objects, file.Findings
}

// Load opens the sources, and renders their charts for options.Target.
func Load(ctx context.Context, paths []string, options Options) (Result, error) {
	sources, err := Open(ctx, paths, options)
	if err != nil {
		return Result{}, err
	}
	options.Target.APIVersions = nil // Open has them.
	return sources.Render(ctx, options.Target)
}

// Open reads every source, and evaluates all but the charts, which depend on the
// release. Whatever is wrong with the input is a finding, so that one run reports
// it all. After a finding that a limit was passed, an evaluation may still be
// running, and the process should exit soon.
func Open(ctx context.Context, paths []string, options Options) (*Sources, error) {
	if options.Reader == nil {
		options.Reader = NewReader(nil)
	}
	options.Limits.Memory = watchdog.Memory(options.Limits.Memory)
	options.files = newDecrypter(options.Reader, options.WithoutKeys)
	options.Values.ReadFile = options.files.readFunc(ctx)
	if options.Remote.Client == nil {
		options.Remote.Client = remote.New(remote.Options{})
	}
	paths, remotes, err := options.Remote.split(paths)
	if err != nil {
		return nil, err
	}
	l := loader{Sources: &Sources{options: options, paths: paths}, inputs: discover(paths, options.Values.Files), remotes: remotes}
	l.read = Result{Findings: l.inputs.findings, Skipped: l.inputs.skipped}
	if err := l.checkOptions(); err != nil {
		return nil, err
	}
	// Charts and files come last, because a kustomization says which of them are only its parts.
	for _, read := range []func(context.Context) error{l.decryptValues, l.readCUE, l.readKustomizations, l.openCharts, l.readFiles} {
		if err := read(ctx); err != nil {
			stopped, err := stoppedBy(err)
			return &Sources{options: options, read: stopped}, err
		}
	}
	l.noteBlanks()
	hidden := mask.From(ctx)
	for _, o := range l.read.Objects {
		dropServerFields(o)
		hidden.Learn(o.Object)
	}
	return l.Sources, nil
}

// loader fills Sources in.
type loader struct {
	*Sources
	inputs  *inputs
	remotes []remote.Reference
}

func (l *loader) add(objects []*manifest.Object, findings []manifest.Finding) {
	l.read.Objects = append(l.read.Objects, objects...)
	l.read.Findings = append(l.read.Findings, findings...)
}

func (l *loader) skip(path, reason string) {
	l.read.Skipped = append(l.read.Skipped, Skipped{path, reason})
}

// checkOptions refuses an option that nothing would use: ignoring it would
// deploy something other than what was asked for.
func (l *loader) checkOptions() error {
	hasCUE, hasChart := len(l.inputs.cue) > 0, len(l.inputs.charts)+len(l.remotes) > 0
	values := l.options.Values
	switch {
	case len(l.inputs.findings) > 0:
		return nil
	case !hasCUE && len(l.options.Tags)+len(l.options.Expressions) > 0:
		return &UsageError{"-t and -e are for CUE, and no source is CUE"}
	case !hasCUE && !hasChart && len(values.Files) > 0:
		return &UsageError{"--values is for CUE and charts, and no source is either"}
	case !hasChart && values.Sets():
		return &UsageError{"--set and its variants are for charts, and no source is one; CUE takes -t and --values"}
	}
	if err := l.options.Target.Validate(); hasChart && err != nil {
		return &UsageError{"--kube-version: " + err.Error()}
	}
	return nil
}

// limitPassed ends loading at once.
type limitPassed struct{ finding manifest.Finding }

func (e *limitPassed) Error() string { return e.finding.Message }

// stoppedBy turns a limit that was passed into the whole result, and returns any other error.
func stoppedBy(err error) (Result, error) {
	if passed, ok := errors.AsType[*limitPassed](err); ok {
		return Result{Findings: []manifest.Finding{passed.finding}}, nil
	}
	return Result{}, err
}

// guard runs the work for one source under the watchdog.
func guard[T any](ctx context.Context, path string, limits watchdog.Limits, work func() (T, error)) (T, error) {
	value, err := watchdog.Run(ctx, limits, work)
	if limit, ok := errors.AsType[*watchdog.LimitError](err); ok {
		err = &limitPassed{fileFinding(document.RuleLimit, path, limit.Error())}
	}
	return value, err
}

// untimed suits reading, which is linear but may wait on a pipe.
func untimed(limits watchdog.Limits) watchdog.Limits {
	limits.Time = math.MaxInt64
	return limits
}

func fileFinding(rule, path, message string) manifest.Finding {
	return manifest.ErrorAt(rule, manifest.Position{File: path}, message)
}
