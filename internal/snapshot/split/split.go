// Package split cuts a dump, as it is read, into pieces that can be decoded side by side.
// It decodes no object, and knows no kind.
package split

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrTruncated means that the input ends inside a value or a list.
var ErrTruncated = errors.New("the file is truncated or damaged: save it again")

// A Piece is a part of the input that can be decoded by itself.
type Piece struct {
	Data []byte
	Line int
	// List is the type of the list round the piece, or nil. The items of a typed
	// list, such as a PodList, need not repeat it. It may follow them, so it can
	// be read only once the whole input is split.
	List *metav1.TypeMeta
}
