package saved

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/berth-k8s/berth/internal/cluster"
	"github.com/berth-k8s/berth/internal/release/record"
	"github.com/berth-k8s/berth/internal/result"
	"github.com/berth-k8s/berth/internal/source"
	"github.com/berth-k8s/berth/internal/source/document"
)

const format = 1

// File is a saved plan. It has no apiVersion or kind, so that in a folder of sources it is passed over.
type File struct {
	Format int `json:"berthPlan"`
	// Project is empty for the plan of a release that is in none.
	Project     string `json:"project,omitempty"`
	Environment string `json:"environment,omitempty"`
	// Clusters has each cluster's outlines, in the order of deploying.
	Clusters [][]*Outline `json:"clusters"`
}

// New outlines the plans, which are by cluster.
func New(ctx context.Context, project, environment string, plans [][]Subject) (*File, error) {
	f := &File{Format: format, Project: project, Environment: environment}
	for _, subjects := range plans {
		outlines := make([]*Outline, len(subjects))
		for i, s := range subjects {
			identity, key, err := identify(ctx, s.Client, s.Namespace)
			if err != nil {
				return nil, err
			}
			s.Key = key
			outlines[i] = s.Outline()
			outlines[i].Cluster = identity
		}
		f.Clusters = append(f.Clusters, outlines)
	}
	return f, nil
}

// Read reads a saved plan.
func Read(path string) (*File, error) {
	data, err := source.NewReader(nil).Read(path)
	if err != nil {
		return nil, fmt.Errorf("%s %s", path, document.Unreadable(err))
	}
	text, _ := document.Text(data)
	f := &File{}
	err = json.Unmarshal([]byte(text), f)
	switch {
	case f.Format > format:
		return nil, fmt.Errorf("%s was saved by a newer berth", path)
	case err != nil && bytes.Contains(data, []byte(`"berthPlan"`)):
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	case err != nil || f.Format != format:
		return nil, fmt.Errorf("%s is not a saved plan: 'berth plan --save FILE' writes one", path)
	case len(f.Clusters) == 0 || slices.Contains(slices.Concat(f.Clusters...), nil):
		return nil, fmt.Errorf("%s is damaged: a release is missing", path)
	}
	return f, nil
}

// CanWrite refuses a path at which something other than a saved plan would be lost.
func CanWrite(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 && !info.IsDir() {
		return nil
	}
	if data, _ := source.NewReader(nil).Read(path); !bytes.Contains(data[:min(len(data), 64)], []byte(`"berthPlan"`)) {
		return fmt.Errorf("%s exists, and is not a saved plan: name another file", path)
	}
	return nil
}

// Write saves the plan. Half a file is no JSON, so a write that fails leaves nothing that could be applied.
func (f *File) Write(path string) error {
	text, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// Verdict is how plans differ from a saved one.
type Verdict struct {
	// Whole are the differences that belong to none of the plans, and Of has each plan's own.
	Whole []Difference
	Of    map[*result.Plan][]Difference
}

// Check compares plans, which are by cluster, with those that were saved. A run
// that was cut off or has failed may go on with what it has left to do.
func (f *File) Check(ctx context.Context, project, environment string, plans [][]Subject) (Verdict, error) {
	v := Verdict{Of: map[*result.Plan][]Difference{}}
	whole := func(format string, args ...any) {
		v.Whole = append(v.Whole, Difference{Message: fmt.Sprintf(format, args...)})
	}
	if f.Project != project || f.Environment != environment {
		whole("the plan is for %s, and this is %s", scope(f.Project, f.Environment), scope(project, environment))
		return v, nil
	}
	if len(f.Clusters) != len(plans) {
		whole("the plan is for %d clusters, and the environment has %d", len(f.Clusters), len(plans))
		return v, nil
	}
	var pairs []*pair
	unfinished := false
	for i, subjects := range plans {
		left := slices.Clone(f.Clusters[i])
		for _, s := range subjects {
			j := slices.IndexFunc(left, func(o *Outline) bool { return o.Namespace == s.Namespace && o.Release == s.Name })
			if j < 0 {
				v.Of[s.Summary] = []Difference{{Message: fmt.Sprintf("release %s in namespace %s is not in the saved plan", s.Name, s.Namespace)}}
				continue
			}
			pairs, left = append(pairs, &pair{Subject: s, was: left[j]}), slices.Delete(left, j, j+1)
			unfinished = unfinished || !s.Idle || s.Abandoned
		}
		for _, o := range left {
			if !o.Deletes || !slices.ContainsFunc(pairs, (*pair).begun) {
				whole("release %s in namespace %s is in the saved plan, and not in this one", o.Release, o.Namespace)
			}
		}
	}
	if err := cluster.Each(ctx, pairs, func(p *pair) (err error) {
		p.Key, err = p.was.Cluster.keyIn(ctx, p.Client)
		return err
	}); err != nil {
		return v, err
	}
	resuming := unfinished && slices.ContainsFunc(pairs, (*pair).begun)
	for _, p := range pairs {
		v.Of[p.Summary] = p.differences(resuming)
	}
	return v, nil
}

// pair is a release's plan now, and as it was saved.
type pair struct {
	Subject
	was *Outline
}

// begun reports whether the release has the revision that the saved plan makes, or is being deleted by it.
func (p *pair) begun() bool {
	if p.was.Deletes {
		return p.Record.Deleting
	}
	return p.was.Revision != 0 && p.Record.Exists() && p.Record.Revision(p.was.Revision) != nil && p.Summary.Revision == p.was.Revision
}

func (p *pair) differences(resuming bool) []Difference {
	switch {
	case p.Key == nil:
		return []Difference{{Message: fmt.Sprintf("this is not the cluster that the plan was made for (context %q): %s is missing, or is another",
			p.was.Cluster.Context, p.was.Cluster.Witness)}}
	case p.Summary.Refused:
		// Its objects may be only some, and it has a reason of its own.
		return nil
	case resuming:
		return p.Differences(p.was, OrPart)
	}
	found := p.Differences(p.was, Exactly)
	if len(found) > 0 && p.begun() && p.Idle && len(p.Differences(p.was, OrPart)) == 0 {
		return []Difference{{Message: fmt.Sprintf("the plan has been carried out already, as revision %d", p.was.Revision)}}
	}
	return found
}

func scope(project, environment string) string {
	if project == "" {
		return "a single release"
	}
	return record.Member{Project: project, Environment: environment}.String()
}
