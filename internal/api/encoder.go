package api

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/tablejson"
)

// flushSize is how much of a list is gathered for each write.
const flushSize = 256 << 10

// column is a field that the caller wants, with those of its own fields that it wants. Nil is all.
type column struct {
	name  string
	below []column
}

// parseColumns reads a list such as "name,message_stats.publish".
func parseColumns(list string) (columns []column) {
	for path := range strings.SplitSeq(list, ",") {
		path = strings.TrimSpace(path)
		if path != "" {
			columns = addColumn(columns, path)
		}
	}
	return columns
}

func addColumn(columns []column, path string) []column {
	name, rest, nested := strings.Cut(path, ".")
	i := slices.IndexFunc(columns, func(c column) bool { return c.name == name })
	whole := i >= 0 && columns[i].below == nil
	if i < 0 {
		i = len(columns)
		columns = append(columns, column{name: name})
	}
	if whole || !nested {
		columns[i].below = nil
	} else {
		columns[i].below = addColumn(columns[i].below, rest)
	}
	return columns
}

// encoder appends JSON field by field, with no reflection, and skips the fields that are not wanted.
// So one function for each kind of thing serves whole answers, chosen columns and sorting.
type encoder struct {
	w    io.Writer
	buf  []byte
	only []column
	// below is what is wanted of the field whose key was last written.
	below []column
	// leaf is where the value of the last field that was asked for by name starts.
	leaf int
	err  error
}

func newEncoder(w http.ResponseWriter, status int, only []column) *encoder {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return &encoder{w: w, only: only}
}

// finish writes what has been gathered. A failure means that the caller has gone, and ends a list early.
func (e *encoder) finish() {
	if e.err == nil {
		_, e.err = e.w.Write(e.buf)
	}
	e.buf = e.buf[:0]
}

// wants reports whether a field is wanted, for one that takes work to find.
func (e *encoder) wants(name string) bool {
	e.below = nil
	if e.only == nil {
		return true
	}
	for i := range e.only {
		if e.only[i].name == name {
			e.below = e.only[i].below
			return true
		}
	}
	return false
}

func (e *encoder) comma() {
	if e.buf[len(e.buf)-1] != '{' {
		e.buf = append(e.buf, ',')
	}
}

// key starts a field, whose name needs no escapes, if it is wanted.
func (e *encoder) key(name string) bool {
	if !e.wants(name) {
		return false
	}
	e.comma()
	e.buf = append(append(append(e.buf, '"'), name...), '"', ':')
	e.markLeaf()
	return true
}

func (e *encoder) markLeaf() {
	if e.only != nil && e.below == nil {
		e.leaf = len(e.buf)
	}
}

func (e *encoder) object(fill func()) {
	e.buf = append(e.buf, '{')
	fill()
	e.buf = append(e.buf, '}')
}

func (e *encoder) nested(name string, fill func()) {
	if e.key(name) {
		outer := e.only
		e.only = e.below
		e.object(fill)
		e.only = outer
	}
}

// array writes count objects.
func (e *encoder) array(count int, fill func(i int)) {
	e.buf = append(e.buf, '[')
	for i := 0; i < count && e.err == nil; i++ {
		if i > 0 {
			e.buf = append(e.buf, ',')
		}
		if e.w != nil && len(e.buf) > flushSize {
			e.finish()
		}
		e.object(func() { fill(i) })
	}
	e.buf = append(e.buf, ']')
}

// objects writes a field that is an array of count objects.
func (e *encoder) objects(name string, count int, fill func(i int)) {
	if e.key(name) {
		outer := e.only
		e.only = e.below
		e.array(count, fill)
		e.only = outer
	}
}

func (e *encoder) raw(name, value string) {
	if e.key(name) {
		e.buf = append(e.buf, value...)
	}
}

func (e *encoder) text(name, value string) {
	if e.key(name) {
		e.buf = tablejson.AppendString(e.buf, value)
	}
}

func (e *encoder) base64(name string, value []byte) {
	if e.key(name) {
		e.buf = append(base64.StdEncoding.AppendEncode(append(e.buf, '"'), value), '"')
	}
}

func (e *encoder) textIfSet(name, value string) {
	if value != "" {
		e.text(name, value)
	}
}

func (e *encoder) texts(name string, values []string) {
	e.marshal(name, append([]string{}, values...))
}

func (e *encoder) int(name string, value int) { e.int64(name, int64(value)) }

func (e *encoder) int64(name string, value int64) {
	if e.key(name) {
		e.buf = strconv.AppendInt(e.buf, value, 10)
	}
}

func (e *encoder) float(name string, value float64) {
	if e.key(name) {
		e.buf = tablejson.AppendFloat(e.buf, value)
	}
}

func (e *encoder) bool(name string, value bool) {
	if e.key(name) {
		e.buf = strconv.AppendBool(e.buf, value)
	}
}

// marshal writes a value by reflection, or null if JSON cannot hold it.
func (e *encoder) marshal(name string, value any) {
	if e.key(name) {
		encoded, err := json.Marshal(value)
		if err != nil {
			encoded = []byte("null")
		}
		e.buf = append(e.buf, encoded...)
	}
}

func (e *encoder) table(name string, t frame.Table) {
	if !e.key(name) {
		return
	}
	if e.below == nil {
		e.buf = tablejson.Append(e.buf, t)
		return
	}
	e.object(func() {
		for _, wanted := range e.below {
			if value, ok := t.Get(wanted.name); ok {
				e.comma()
				e.buf = append(tablejson.AppendString(e.buf, wanted.name), ':')
				e.leaf = len(e.buf)
				e.buf = tablejson.AppendValue(e.buf, value)
			}
		}
	})
}

// reply answers with one object.
func (c *call) reply(fill func(*encoder)) error { return c.replyWith(http.StatusOK, fill) }

func (c *call) replyWith(status int, fill func(*encoder)) error {
	e := newEncoder(c.w, status, c.columns())
	e.object(func() { fill(e) })
	e.finish()
	return nil
}

// columns reads at most maxColumnsText bytes of the parameter, which bounds the work that it causes for each row.
func (c *call) columns() []column {
	const maxColumnsText = 4096
	list := strings.Join(c.query["columns"], ",")
	return parseColumns(list[:min(len(list), maxColumnsText)])
}
