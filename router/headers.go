package router

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/frame"
)

const modeArgument = "x-match"

// headers has one rule for each distinct table of arguments. Route reads the
// message's headers once, into a slot for each name that some rule tests, so
// many headers and many rules add to its cost and do not multiply it.
type headers[D comparable] struct {
	rules indexedMap[string, rule[D]]
	names indexedMap[string, int] // how many conditions test each; the index is the slot
}

type rule[D comparable] struct {
	matchAny   bool
	conditions []condition
	dests      multiset[D]
}

type condition struct {
	name *entry[string, int]
	want operand
}

// slotPool lends Route its slots, which are all zero between uses.
var slotPool = sync.Pool{New: func() any { return new([]operand) }}

func (t *headers[D]) Bind(dest D, _ string, args frame.Table) {
	r := &t.rules.obtain(string(args)).value
	if r.dests.empty() {
		m, _ := parseMode(args) // CheckBinding has accepted it
		r.matchAny = m.matchAny
		for field, value := range args.All() {
			if string(field) == modeArgument || !m.withX && bytes.HasPrefix(field, []byte("x-")) {
				continue
			}
			name := t.names.obtain(string(field))
			name.value++
			r.conditions = append(r.conditions, condition{name, argumentOperand(value)})
		}
	}
	r.dests.add(dest)
}

func (t *headers[D]) Unbind(dest D, _ string, args frame.Table) {
	r := t.rules.byKey.m[string(args)]
	r.value.dests.remove(dest)
	if !r.value.dests.empty() {
		return
	}
	for _, c := range r.value.conditions {
		c.name.value--
		if c.name.value == 0 {
			t.names.remove(c.name)
		}
	}
	t.rules.remove(r)
}

func (t *headers[D]) Route(dst []D, _ []byte, headers frame.Table) []D {
	lent := slotPool.Get().(*[]operand)
	*lent = slices.Grow((*lent)[:0], len(t.names.entries))
	slots := (*lent)[:len(t.names.entries)]
	for field, value := range headers.All() {
		if name := t.names.byKey.m[string(field)]; name != nil {
			slots[name.index] = headerOperand(value) // as in RabbitMQ, the last repeat wins
		}
	}
	for _, r := range t.rules.entries {
		if r.value.matches(slots) {
			dst = r.value.dests.appendTo(dst)
		}
	}
	clear(slots)
	slotPool.Put(lent)
	return dst
}

func (r *rule[D]) matches(slots []operand) bool {
	for i := range r.conditions {
		c := &r.conditions[i]
		if c.want.accepts(&slots[c.name.index]) == r.matchAny {
			return r.matchAny
		}
	}
	return !r.matchAny
}

// mode is the meaning of a binding's x-match argument.
type mode struct {
	matchAny bool // one condition is enough
	withX    bool // arguments that start with x- are conditions too
}

var modes = map[string]mode{
	"all":        {},
	"any":        {matchAny: true},
	"all-with-x": {withX: true},
	"any-with-x": {matchAny: true, withX: true},
}

func parseMode(args frame.Table) (mode, error) {
	value, ok := args.Get(modeArgument)
	if !ok {
		return mode{}, nil
	}
	if value.TypeName() != "longstr" {
		return mode{}, refusal(fmt.Sprintf("Invalid x-match field type %s (value %s); expected longstr", value.TypeName(), formatValue(value)))
	}
	m, ok := modes[string(value.Data)]
	if !ok {
		return mode{}, refusal(fmt.Sprintf("Invalid x-match field value %s; expected all, any, all-with-x, or any-with-x", formatValue(value)))
	}
	return m, nil
}
