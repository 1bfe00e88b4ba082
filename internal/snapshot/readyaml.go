package snapshot

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/internal/snapshot/split"
)

var errorLine = regexp.MustCompile(`^yaml: line (\d+): `)

// decodeYAML takes an object or a sequence of them.
func (l *loader) decodeYAML(p split.Piece) error {
	data, err := yaml.YAMLToJSON(p.Data)
	if err != nil {
		return yamlError(p, err)
	}
	objects := []json.RawMessage{data}
	if data[0] == '[' {
		objects = nil
		if err := json.Unmarshal(data, &objects); err != nil {
			return fmt.Errorf("line %d: %w", p.Line, err)
		}
	}
	for _, object := range objects {
		if err := l.decodeJSON(split.Piece{Data: object, Line: p.Line, List: p.List}); err != nil {
			return err
		}
	}
	return nil
}

// yamlError counts lines from the top of the file. It passes on only the
// parser's syntax errors, since its others quote the input.
func yamlError(p split.Piece, err error) error {
	m := errorLine.FindStringSubmatch(err.Error())
	if m == nil {
		return fmt.Errorf("line %d: not valid YAML: %w", p.Line, errNotSnapshot)
	}
	offset, _ := strconv.Atoi(m[1]) // the pattern admits only digits
	return fmt.Errorf("line %d: not valid YAML: %s", p.Line+offset-1, err.Error()[len(m[0]):])
}
