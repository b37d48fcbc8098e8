package frame

import (
	"bytes"
	"errors"
	"iter"
	"slices"
)

// MaxTableDepth is how deeply tables and arrays may nest, counting the
// outermost table.
const MaxTableDepth = 64

// ErrTooDeep reports a table that nests deeper than MaxTableDepth.
var ErrTooDeep = errors.New("frame: table nested too deeply")

// Table is the entries of a field table as encoded, without the length prefix.
// nil is an empty table. A name may occur more than once.
//
// Names and values read from a Table borrow it. Every method but Validate
// treats the first malformed entry as the end of the table.
type Table []byte

// Validate checks every entry at every depth. It returns nil, ErrMalformed or
// ErrTooDeep.
func (t Table) Validate() error { return validate(t, kindTable, 1) }

// validate checks the contents of a table or an array.
func validate(b []byte, container byte, depth int) error {
	if depth > MaxTableDepth {
		return ErrTooDeep
	}
	for len(b) > 0 {
		if container == kindTable {
			b = b[min(1+int(b[0]), len(b)):]
		}
		v, n := nextValue(b)
		if n == 0 {
			return ErrMalformed
		}
		if v.Kind == kindTable || v.Kind == kindArray {
			if err := validate(v.Data, v.Kind, depth+1); err != nil {
				return err
			}
		}
		b = b[n:]
	}
	return nil
}

// next parses the first entry and reports its size, or 0 if there is none.
func (t Table) next() (name []byte, v Value, n int) {
	if len(t) == 0 || int(t[0]) >= len(t) {
		return nil, Value{}, 0
	}
	nameEnd := 1 + int(t[0])
	v, n = nextValue(t[nameEnd:])
	if n == 0 {
		return nil, Value{}, 0
	}
	return t[1:nameEnd:nameEnd], v, nameEnd + n
}

// All yields each top-level name and value in order.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for rest := t; ; {
			name, v, n := rest.next()
			if n == 0 || !yield(name, v) {
				return
			}
			rest = rest[n:]
		}
	}
}

// Get returns the first top-level value called name.
func (t Table) Get(name string) (Value, bool) {
	for field, v := range t.All() {
		if string(field) == name {
			return v, true
		}
	}
	return Value{}, false
}

// With returns a copy in which name occurs once, with the value v: in the place
// of its first occurrence, or else at the end.
func (t Table) With(name string, v Value) Table {
	return t.AppendWith(make(Table, 0, len(t)+len(name)+len(v.Data)+maxFieldOverhead), name, v)
}

// AppendWith appends what With returns.
func (t Table) AppendWith(out Table, name string, v Value) Table {
	name = clip(name)
	placed := false
	for field, old := range t.All() {
		if string(field) != name {
			out = appendField(out, field, old)
		} else if !placed {
			out = appendField(out, name, v)
			placed = true
		}
	}
	if !placed {
		out = appendField(out, name, v)
	}
	return out
}

// Without returns a copy with no top-level field called name.
func (t Table) Without(name string) Table {
	out := make(Table, 0, len(t))
	for field, v := range t.All() {
		if string(field) != name {
			out = appendField(out, field, v)
		}
	}
	return out
}

// Sorted returns a copy with the top-level fields stably ordered by name, so
// that tables which differ only in that order compare equal as bytes.
func (t Table) Sorted() Table { return t.AppendSorted(slices.Grow(Table(nil), len(t))) }

// AppendSorted appends what Sorted returns.
func (t Table) AppendSorted(out Table) Table {
	entries := make([]Table, 0, 32) // on the stack
	for rest := t; ; {
		_, _, n := rest.next()
		if n == 0 {
			break
		}
		entries = append(entries, rest[:n])
		rest = rest[n:]
	}
	slices.SortStableFunc(entries, func(a, b Table) int {
		return bytes.Compare(a[1:1+int(a[0])], b[1:1+int(b[0])])
	})
	for _, entry := range entries {
		out = append(out, entry...)
	}
	return out
}

// maxFieldOverhead covers a name's length, a kind and a value's length.
const maxFieldOverhead = 1 + 1 + 4

// AppendField appends one field to dst, cutting name to 255 bytes. It does not
// look for an earlier field of that name.
func AppendField(dst Table, name string, v Value) Table { return appendField(dst, name, v) }

func appendField[S string | []byte](dst Table, name S, v Value) Table {
	return appendValue(appendShortstr(dst, name), v)
}
