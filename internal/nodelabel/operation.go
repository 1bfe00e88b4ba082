// Package nodelabel decides which labels change on which nodes: for operations
// typed on the command line, and for a release's NodeLabels objects. It uses no
// network and writes nothing; package relabel carries its changes out.
package nodelabel

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Verb says what an operation does, and what it demands of the label first.
type Verb string

// The verbs. The first four are named as their flags are.
const (
	// Add demands that the key does not exist.
	Add Verb = "add"
	// Update demands that the key exists.
	Update Verb = "update"
	// Set demands nothing.
	Set Verb = "set"
	// Delete demands that the key exists.
	Delete Verb = "delete"
	// Ensure is kubectl's k=v, which demands that the key has no other value.
	Ensure Verb = "ensure"
	// Discard is kubectl's k-, which demands nothing.
	Discard Verb = "discard"
)

// Operation is one step of a label change.
type Operation struct {
	Verb       Verb
	Key, Value string
}

func (v Verb) removes() bool { return v == Delete || v == Discard }

// Parse reads an operation's operand: a key if the verb removes one, and
// otherwise key=value. Validate checks the key and the value themselves.
func Parse(verb Verb, text string) (Operation, error) {
	key, value, hasValue := strings.Cut(text, "=")
	switch {
	case verb.removes() && hasValue:
		return Operation{}, errors.New("give the key alone, with no value")
	case !verb.removes() && !hasValue:
		return Operation{}, errors.New("write it as KEY=VALUE, or KEY= for the empty value")
	}
	return Operation{Verb: verb, Key: key, Value: value}, nil
}

// ParseKubectl reads k=v or k-. It reports false for anything else, such as a
// node's name, which can neither hold = nor end in a dash.
func ParseKubectl(text string, overwrite bool) (Operation, bool) {
	if key, value, ok := strings.Cut(text, "="); ok {
		if overwrite {
			return Operation{Verb: Set, Key: key, Value: value}, true
		}
		return Operation{Verb: Ensure, Key: key, Value: value}, true
	}
	key, ok := strings.CutSuffix(text, "-")
	return Operation{Verb: Discard, Key: key}, ok
}

// String writes the operation as it is typed.
func (op Operation) String() string {
	switch op.Verb {
	case Ensure:
		return op.Key + "=" + op.Value
	case Discard:
		return op.Key + "-"
	case Delete:
		return "--delete " + op.Key
	}
	return "--" + string(op.Verb) + " " + op.Key + "=" + op.Value
}

// Validate fails if the API server would refuse the key or the value.
func (op Operation) Validate() error {
	return errors.Join(validateKey(op.Key), validateValue(op.Value))
}

func validateKey(key string) error {
	if len(validation.IsQualifiedName(key)) == 0 {
		return nil
	}
	return fmt.Errorf("%q is not a valid key: use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end, "+
		"after an optional lower-case prefix such as example.com/", key)
}

func validateValue(value string) error {
	if len(validation.IsValidLabelValue(value)) == 0 {
		return nil
	}
	return fmt.Errorf("%q is not a valid value: use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", value)
}

// Apply runs the operations in order, each on the result of the one before, and
// leaves labels as it is. If any fails, it returns every failure and no labels.
func Apply(labels map[string]string, operations []Operation) (map[string]string, []error) {
	after := edited(labels, nil)
	var failures []error
	for _, op := range operations {
		if err := op.check(after); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", op, err))
		}
		// A failed operation counts as done, so that it does not fail the next too.
		if op.Verb.removes() {
			delete(after, op.Key)
		} else {
			after[op.Key] = op.Value
		}
	}
	if len(failures) > 0 {
		return nil, failures
	}
	return after, nil
}

func (op Operation) check(labels map[string]string) error {
	if err := op.Validate(); err != nil {
		return err
	}
	value, exists := labels[op.Key]
	switch {
	case op.Verb == Add && exists:
		return fmt.Errorf("%s already exists, with the value %q; --set would replace it", op.Key, value)
	case op.Verb == Ensure && exists && value != op.Value:
		return fmt.Errorf("%s already exists, with the value %q; --overwrite would replace it", op.Key, value)
	case (op.Verb == Update || op.Verb == Delete) && !exists:
		return fmt.Errorf("%s does not exist", op.Key)
	}
	return nil
}
