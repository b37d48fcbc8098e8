package router

import (
	"bytes"
	"math"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/frame"
)

// An operand is a field value reduced to what RabbitMQ compares. Integers are
// equal across widths, floats to doubles and strings to byte arrays, but an
// integer never equals a float. Decimals, arrays and tables compare as encoded.
type operand struct {
	class  class
	number uint64
	data   []byte // borrows the value
}

type class uint8

const (
	classAbsent class = iota
	classVoid
	classNatural
	classNegative
	classHuge // beyond 64 bits, so equal to no argument
	classFloat
	classBool
	classText
	classDecimal
	classArray
	classTable
)

// argumentOperand reduces an argument of a binding.
func argumentOperand(v frame.Value) operand {
	if text, ok := v.Text(); ok {
		return operand{class: classText, number: xxhash.Sum64(text), data: text} // so that most texts differ by their numbers
	}
	if n, ok := v.Int(); ok {
		if n < 0 {
			return operand{class: classNegative, number: uint64(n)}
		}
		return operand{class: classNatural, number: uint64(n)}
	}
	if seconds, ok := v.Timestamp(); ok {
		return operand{class: classNatural, number: uint64(seconds)}
	}
	if f, ok := v.Float(); ok {
		return operand{class: classFloat, number: math.Float64bits(f)}
	}
	if b, ok := v.Bool(); ok {
		if b {
			return operand{class: classBool, number: 1}
		}
		return operand{class: classBool}
	}
	switch name := v.TypeName(); {
	case name == "void":
		return operand{class: classVoid}
	case name == "decimal":
		return operand{class: classDecimal, data: v.Data}
	case name == "array" && len(v.Data) > 0: // an empty array equals an empty table
		return operand{class: classArray, data: v.Data}
	}
	return operand{class: classTable, data: v.Data}
}

// headerOperand reduces a header of a message. RabbitMQ turns a timestamp into
// milliseconds here, but not in a binding.
func headerOperand(v frame.Value) operand {
	seconds, ok := v.Timestamp()
	if !ok {
		return argumentOperand(v)
	}
	overflow, milliseconds := bits.Mul64(uint64(seconds), 1000)
	if overflow != 0 {
		return operand{class: classHuge}
	}
	return operand{class: classNatural, number: milliseconds}
}

// accepts reports whether a header satisfies the argument o. A void argument
// asks only that the header be present.
func (o *operand) accepts(header *operand) bool {
	if o.class == classVoid {
		return header.class != classAbsent
	}
	return o.class == header.class && o.number == header.number && bytes.Equal(o.data, header.data)
}
