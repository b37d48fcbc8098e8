package selector

import (
	"regexp"
	"slices"
)

// expression is a node of the tree. Chains of one precedence are lists, so only nesting makes it deep.
type expression interface{ evaluate(Fields) Value }

type literal Value

func (e literal) evaluate(Fields) Value { return Value(e) }

type identifier string

func (e identifier) evaluate(m Fields) Value { return m.Field(string(e)) }

// flag is a name that is used as a condition. A value of another type is false.
type flag struct{ name identifier }

func (e flag) evaluate(m Fields) Value {
	v := e.name.evaluate(m)
	if v.kind == kindNull {
		return v
	}
	return Bool(v.is(true))
}

type negation struct{ operand expression }

func (e negation) evaluate(m Fields) Value { return e.operand.evaluate(m).not() }

// junction is OR if one true operand decides it, and AND if a false one does.
type junction struct {
	decisive bool
	operands []expression
}

func (e *junction) evaluate(m Fields) Value {
	result := Bool(!e.decisive)
	for _, operand := range e.operands {
		if v := operand.evaluate(m); v.is(e.decisive) {
			return v
		} else if v.kind != kindBool {
			result = Value{}
		}
	}
	return result
}

type comparison struct {
	comparer
	operator    string
	left, right expression
}

func (e *comparison) evaluate(m Fields) Value {
	return e.compare(e.operator, e.left.evaluate(m), e.right.evaluate(m))
}

// between is operand >= low AND operand <= high or, if outside, operand < low OR operand > high.
type between struct {
	comparer
	operand, low, high expression
	outside            bool
}

func (e *between) evaluate(m Fields) Value {
	first, second := ">=", "<="
	if e.outside {
		first, second = "<", ">"
	}
	v := e.operand.evaluate(m)
	a, b := e.compare(first, v, e.low.evaluate(m)), e.compare(second, v, e.high.evaluate(m))
	if a.is(e.outside) || a.kind == kindNull && !b.is(e.outside) {
		return a
	}
	return b
}

type arithmetic struct {
	first     expression
	operators []byte
	operands  []expression
}

func (e *arithmetic) evaluate(m Fields) Value {
	v := e.first.evaluate(m)
	v.text = slices.Clip(v.text) // it is borrowed, so the first concatenation must copy it
	for i, operand := range e.operands {
		v = calculate(e.operators[i], v, operand.evaluate(m))
	}
	return v
}

type nullTest struct{ operand expression }

func (e nullTest) evaluate(m Fields) Value { return Bool(e.operand.evaluate(m).kind == kindNull) }

type membership struct {
	operand expression
	members map[string]bool
}

func (e *membership) evaluate(m Fields) Value {
	v := e.operand.evaluate(m)
	if v.kind != kindText {
		return Value{}
	}
	return Bool(v.passes(func(text []byte) bool { return e.members[string(text)] }))
}

// likeTest relies on Go's regular expressions, which never backtrack without bound.
type likeTest struct {
	operand expression
	pattern *regexp.Regexp
}

func (e *likeTest) evaluate(m Fields) Value {
	v := e.operand.evaluate(m)
	if v.kind == kindNull {
		return v
	}
	return Bool(v.kind == kindText && v.passes(e.pattern.Match))
}
