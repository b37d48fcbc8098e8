package selector

import (
	"bytes"
	"math"
)

type kind uint8

const (
	kindNull kind = iota
	kindBool
	kindInt
	kindFloat
	kindText
	kindOpaque
)

func (k kind) numeric() bool { return k == kindInt || k == kindFloat }

func (k kind) String() string {
	return [...]string{"NULL", "a condition", "a number", "a number", "a string", "a value"}[k]
}

// Value is the value of a field or an expression. The zero Value is NULL, which as a condition is unknown.
type Value struct {
	kind kind
	bits uint64
	text []byte
}

// Bool returns a boolean.
func Bool(b bool) Value {
	if b {
		return Value{kind: kindBool, bits: 1}
	}
	return Value{kind: kindBool}
}

// Int returns an exact number.
func Int(n int64) Value { return Value{kind: kindInt, bits: uint64(n)} }

// Float returns an approximate number.
func Float(f float64) Value { return Value{kind: kindFloat, bits: math.Float64bits(f)} }

// Text returns a string, which borrows its UTF-8.
func Text(text []byte) Value { return Value{kind: kindText, text: text} }

// Opaque returns a value of a type that selectors lack. It is not NULL, and equals nothing.
func Opaque() Value { return Value{kind: kindOpaque} }

func (v Value) is(b bool) bool { return v.kind == kindBool && (v.bits != 0) == b }

func (v Value) not() Value {
	if v.kind != kindBool {
		return Value{}
	}
	return Bool(v.bits == 0)
}

func (v Value) float() float64 {
	if v.kind == kindInt {
		return float64(int64(v.bits))
	}
	return math.Float64frombits(v.bits)
}

// compare follows JMS: with NULL it is unknown, and between unlike types it is false.
func compare(operator string, a, b Value) Value {
	switch {
	case a.kind == kindNull || b.kind == kindNull:
		return Value{}
	case a.kind == kindInt && b.kind == kindInt:
		return Bool(ordered(operator, int64(a.bits), int64(b.bits)))
	case a.kind.numeric() && b.kind.numeric():
		return Bool(ordered(operator, a.float(), b.float()))
	case a.kind != b.kind || a.kind == kindOpaque:
		return Bool(false)
	case a.kind == kindText: // JMS has only = and <> for strings, but ActiveMQ orders them too
		return Bool(ordered(operator, int64(bytes.Compare(a.text, b.text)), 0))
	}
	return Bool(operator == "=" && a.bits == b.bits || operator == "<>" && a.bits != b.bits)
}

func ordered[N int64 | float64](operator string, a, b N) bool {
	switch operator {
	case "=":
		return a == b
	case "<>":
		return a != b
	case "<":
		return a < b
	case "<=":
		return a <= b
	case ">":
		return a > b
	}
	return a >= b
}

// calculate promotes as Java does. What has no result, such as an integer divided by zero, is NULL.
func calculate(operator byte, a, b Value) Value {
	switch {
	case !a.kind.numeric() || !b.kind.numeric():
		return Value{}
	case a.kind == kindFloat || b.kind == kindFloat:
		if operator == '%' {
			return Float(math.Mod(a.float(), b.float()))
		}
		return Float(apply(operator, a.float(), b.float()))
	case b.bits == 0 && (operator == '/' || operator == '%'):
		return Value{}
	case operator == '%':
		return Int(int64(a.bits) % int64(b.bits))
	}
	return Int(apply(operator, int64(a.bits), int64(b.bits)))
}

func apply[N int64 | float64](operator byte, a, b N) N {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	}
	return a / b
}
