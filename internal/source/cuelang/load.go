package cuelang

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cuelang.org/go/cue/build"
	"cuelang.org/go/cue/load"
)

// load returns a unit's packages. The loader refuses a tag that the unit does
// not use, but another unit may, so such a tag is dropped and it runs again.
func (e *evaluator) load(u *unit) []*build.Instance {
	tags := slices.Clone(e.options.Tags)
	for {
		instances := load.Instances(u.args, &load.Config{Dir: u.root, Tags: tags, Overlay: u.overlay})
		unused := slices.IndexFunc(tags, func(tag string) bool { return refusesTag(instances, tag) })
		if unused >= 0 {
			tags = slices.Delete(tags, unused, unused+1)
			continue
		}
		for _, tag := range tags {
			e.usedTags[tag] = true
		}
		// A package has no files when @if or @ignore leaves them all out.
		return slices.DeleteFunc(instances, func(instance *build.Instance) bool {
			var none *load.NoFilesError
			return instance.Err != nil && errors.As(instance.Err, &none) && len(instance.InvalidFiles) == 0
		})
	}
}

func refusesTag(instances []*build.Instance, tag string) bool {
	refusal := fmt.Sprintf("tag %q not used in any file", tag)
	if name, _, hasValue := strings.Cut(tag, "="); hasValue {
		refusal = fmt.Sprintf("no tag for %q", name)
	}
	return slices.ContainsFunc(instances, func(instance *build.Instance) bool {
		return instance.Err != nil && strings.Contains(instance.Err.Error(), refusal)
	})
}
