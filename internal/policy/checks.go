package policy

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
)

// A check returns why a value is refused, in RabbitMQ's words, or "".
type check func(frame.Value) string

func integer(least, most int64) check {
	return func(v frame.Value) string {
		n, ok := v.Int()
		switch {
		case !ok:
			return fmt.Sprintf(`"expected integer, got %s"`, v.TypeName())
		case n < least && n < 0:
			return fmt.Sprintf("{value_negative,%d}", n)
		case n < least:
			return "{value_zero,0}"
		case n > most && most == math.MaxUint8:
			return fmt.Sprintf("{max_value_exceeded,%d}", n)
		case n > most:
			return fmt.Sprintf("{value_too_large,%d}", n)
		}
		return ""
	}
}

func ofKind(kind byte) check {
	return func(v frame.Value) string {
		if v.Kind != kind {
			return fmt.Sprintf("{unacceptable_type,%s}", v.TypeName())
		}
		return ""
	}
}

// oneOf takes a function that words the refusal of a text that is not among the choices.
func oneOf(refusal func(text string) string, choices ...string) check {
	return func(v frame.Value) string {
		if why := ofKind('S')(v); why != "" || slices.Contains(choices, string(v.Data)) {
			return why
		}
		return refusal(string(v.Data))
	}
}

func atom(name string) func(string) string { return func(string) string { return name } }

func unsupported(what string) func(string) string {
	return func(text string) string { return fmt.Sprintf(`"unsupported queue %s '%s'"`, what, text) }
}

func shortText(v frame.Value) string {
	if why := ofKind('S')(v); why != "" || len(v.Data) <= math.MaxUint8 {
		return why
	}
	return `"longer than 255 bytes"`
}

func queueVersion(v frame.Value) string {
	if n, ok := v.Int(); ok && n != 1 && n != 2 {
		return unsupported("version")(strconv.FormatInt(n, 10))
	}
	return integer(1, 2)(v)
}

func anything(frame.Value) string { return "" }

// InvalidArgument refuses the value of an argument.
func InvalidArgument(name amqperr.Resource, key, why string) error {
	return amqperr.Preconditionf("invalid arg '%s' for %s: %s", key, name, why)
}

// InvalidType refuses the type of that value.
func InvalidType(name amqperr.Resource, key string, value frame.Value) error {
	return amqperr.Preconditionf("invalid type '%s' for arg '%s' in %s", value.TypeName(), key, name)
}

func foreignArgument(name amqperr.Resource, key string, kind QueueType) error {
	return amqperr.Preconditionf("invalid arg '%s' for %s of queue type rabbit_%s_queue", key, name, kind)
}

// CompareArgument is what a redeclare asks of one argument. Integers of different widths can be equal.
func CompareArgument(name amqperr.Resource, key string, received, current frame.Table) error {
	a, hasA := received.Get(key)
	b, hasB := current.Get(key)
	x, intA := a.Int()
	y, intB := b.Int()
	if intA && intB && x == y || a.Kind == b.Kind && bytes.Equal(a.Data, b.Data) {
		return nil
	}
	if hasA && hasB && (a.Kind == b.Kind || intA && intB) {
		return name.Inequivalent(key, message.ValueText(a), message.ValueText(b))
	}
	describe := func(v frame.Value, present bool) string {
		if !present {
			return "none"
		}
		return fmt.Sprintf("the value '%s' of type '%s'", message.ValueText(v), v.TypeName())
	}
	return amqperr.Preconditionf("inequivalent arg '%s' for %s: received %s but current is %s", key, name, describe(a, hasA), describe(b, hasB))
}

var (
	validSelector = selectorWithout(message.UnknownHeaders...)
	// wellFormedSelector is all that is asked of a queue that exists, or the broker could not open it.
	wellFormedSelector = selectorWithout()
)

func selectorWithout(names ...string) check {
	return func(v frame.Value) string {
		if why := ofKind('S')(v); why != "" {
			return why
		}
		if _, err := selector.Parse(string(v.Data), names...); err != nil {
			return fmt.Sprintf("%q", err)
		}
		return ""
	}
}

// selectorOf takes a value that validSelector has passed.
func selectorOf(v frame.Value) *selector.Selector {
	s, _ := selector.Parse(string(v.Data))
	return s
}
