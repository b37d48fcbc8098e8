package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/tablejson"
)

// fields reads the keys of a JSON object, and gathers what is wrong with them. A problem never quotes a value, which may be a secret.
type fields struct {
	name     string
	unread   map[string]json.RawMessage
	problems []string
}

func newFields(name string, value []byte) *fields {
	f := &fields{name: name}
	if json.Unmarshal(value, &f.unread) != nil && strings.TrimSpace(string(value)) != "[]" { // which is how Erlang writes an empty one
		f.problem("%s should be an object", name)
	}
	return f
}

func (f *fields) problem(format string, args ...any) {
	f.problems = append(f.problems, fmt.Sprintf(format, args...))
}

func (f *fields) has(key string) bool { return f.unread[key] != nil }

func (f *fields) require(key string) {
	if !f.has(key) {
		f.problem("Key %q not found in %s", key, f.name)
	}
}

// take reports whether a key is there and fits into its place. A missing key leaves the place as it was.
func (f *fields) take(key string, into any, what string) bool {
	raw, present := f.unread[key]
	delete(f.unread, key)
	if present && (string(raw) == "null" || json.Unmarshal(raw, into) != nil) {
		f.problem("%s should be %s", key, what)
		return false
	}
	return present
}

func (f *fields) flag(key string, into *bool) { f.take(key, into, "true or false") }

func (f *fields) text(key string, into *string) bool {
	present := f.take(key, into, "a string")
	if present && len(*into) > math.MaxUint8 {
		f.problem("%s should have at most 255 bytes", key)
	}
	return present
}

func (f *fields) optionalText(key string) *string {
	if text := ""; f.text(key, &text) {
		return &text
	}
	return nil
}

func (f *fields) choice(key string, into *string, choices ...string) {
	if f.text(key, into) && !slices.Contains(choices, *into) {
		f.problem("%s should be one of %s", key, strings.Join(choices, ", "))
	}
}

func (f *fields) number(key string, into *int64, least, most int64) bool {
	what := fmt.Sprintf("a whole number from %d to %d", least, most)
	present := f.take(key, into, what)
	if present && (*into < least || *into > most) {
		f.problem("%s should be %s", key, what)
	}
	return present
}

func (f *fields) seconds(key string, into *time.Duration) {
	const what = "a number of seconds from 0 to 86400"
	if n := 0.0; f.take(key, &n, what) {
		*into = time.Duration(n * float64(time.Second))
		if n < 0 || n > 86400 {
			f.problem("%s should be %s", key, what)
		}
	}
}

func (f *fields) table(key string, into *frame.Table) {
	f.take(key, (*tablejson.Table)(into), "an object of arguments")
}

// maxAddresses bounds the URIs of one end.
const maxAddresses = 64

// addresses reads one URI or a list.
func (f *fields) addresses(key, vhost string) (all []Address) {
	f.require(key)
	if raw := f.unread[key]; len(raw) > 0 && raw[0] == '"' {
		f.unread[key] = slices.Concat([]byte("["), raw, []byte("]"))
	}
	var texts []string
	if f.take(key, &texts, "a URI or a list of them") && (len(texts) == 0 || len(texts) > maxAddresses) {
		f.problem("%s should have from 1 to %d URIs", key, maxAddresses)
		return nil
	}
	for _, text := range texts {
		a, err := ParseAddress(text, vhost)
		if err != nil {
			f.problem("%s is not a valid URI: %v", key, err)
			return nil
		}
		all = append(all, a)
	}
	return all
}

// finish counts the keys that nobody has read as problems too.
func (f *fields) finish() error {
	if len(f.unread) > 0 {
		f.problem("Unrecognised terms %q in %s", slices.Sorted(maps.Keys(f.unread)), f.name)
	}
	if f.problems == nil {
		return nil
	}
	return errors.New(strings.Join(f.problems, "\n"))
}
