// Package selector parses and evaluates JMS message selectors: a subset of
// SQL-92 conditions, with three-valued logic. It knows no message format.
//
// Invariants:
//   - A Selector never changes, so any goroutine may use it.
//   - Parsing takes time linear in the text, and matching time linear in the message.
//   - Matching cannot fail: what makes no sense for a message is false or unknown.
package selector

import (
	"fmt"
	"strings"
)

// Limits on a selector.
const (
	MaxLength = 64 << 10
	// MaxDepth bounds the nesting of parentheses, NOT and signs.
	MaxDepth = 100
	// MaxPattern bounds the bytes of all LIKE patterns together.
	MaxPattern = 4 << 10
)

// Fields are the named values of one message.
type Fields interface {
	// Field returns the zero Value, which is NULL, for a name that the message lacks.
	Field(name string) Value
}

// Selector is a parsed condition.
type Selector struct {
	text string
	root expression
}

// Error says what is wrong with a selector, and where.
type Error struct {
	Offset int // in bytes
	Why    string
}

func (e *Error) Error() string {
	return fmt.Sprintf("invalid selector at position %d: %s", e.Offset+1, e.Why)
}

// Parse returns an *Error for bad text. Blank text, which JMS takes for no selector, gives nil.
func Parse(text string) (*Selector, error) {
	if len(text) > MaxLength {
		return nil, &Error{MaxLength, fmt.Sprintf("it is longer than %d bytes", MaxLength)}
	}
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	p := parser{scanner: scanner{text: text}}
	p.advance()
	root := p.require(kindBool, p.or())
	if p.token.kind != tokenEnd {
		p.expected("an operator or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &Selector{text, root}, nil
}

// Matches reports whether the condition is true of a message. Unknown is not true.
func (s *Selector) Matches(message Fields) bool { return s.root.evaluate(message).is(true) }

// String returns the text that was parsed.
func (s *Selector) String() string { return s.text }
