package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/result"
)

// sparkWidth is how many of the newest values a sparkline shows.
const sparkWidth = 20

var sparkLevels = []rune("▁▂▃▄▅▆▇█")

// sparkline is scaled from the least value to the greatest.
func sparkline(values []float64) string {
	values = values[max(0, len(values)-sparkWidth):]
	var line strings.Builder
	for _, value := range values {
		// Halves, since the whole span may be more than a float holds.
		low, level := slices.Min(values)/2, 0
		if span := slices.Max(values)/2 - low; span > 0 {
			level = int((value/2 - low) / span * float64(len(sparkLevels)-1))
		}
		line.WriteRune(sparkLevels[level])
	}
	return line.String()
}

// lastSamples lists a gate's newest values, and marks those out of bounds.
func lastSamples(gate result.Gate, limit int) string {
	var words []string
	for _, sample := range gate.Samples[max(0, len(gate.Samples)-limit):] {
		if words = append(words, sample.String()); sample.OutOfBounds {
			words[len(words)-1] += "!"
		}
	}
	return strings.Join(words, " ")
}

// gatesSection has a row for each gate, and the reasons of those that stopped the rollout.
func gatesSection(style Style, gates []result.Gate) string {
	var reasons strings.Builder
	var rows [][]string
	for _, gate := range gates {
		paint := style.Text
		switch gate.Result {
		case result.GatePassed:
			paint = style.Green
		case result.GateFailed:
			paint = style.Red
		case result.GateHeld, result.GateSkipped:
			paint = style.Yellow
		}
		rows = append(rows, []string{
			clean(gate.Name), clean(gate.Workload), batchText(gate.Batch), paint(string(gate.Result)), gate.Bounds.String(), lastSamples(gate, 5),
		})
		if gate.Reason != "" {
			fmt.Fprintf(&reasons, "%s: %s\n", paint(gate.Name), clean(gate.Reason))
		}
	}
	return grid(style, []string{"GATE", "WORKLOAD", "BATCH", "RESULT", "BOUNDS", "LAST SAMPLES"}, rows) + reasons.String()
}
