package project

import (
	"reflect"
	"testing"

	"github.com/berth-k8s/berth/internal/progress"
	"github.com/berth-k8s/berth/internal/project/file"
)

func TestLabelledKeepsAGatesSeries(t *testing.T) {
	u := &unit{release: &file.Release{Key: "shop"}}
	want := progress.Event{Object: "Gate/errors", State: progress.Done, Message: "passed", Series: []float64{0, 1}}
	var got progress.Event
	labelled(func(e progress.Event) { got = e }, u)(want)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	labelled(nil, u)(want)
}
