package selector

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenSymbol           // an operator, or a keyword in upper case
	tokenName
	tokenString
	tokenNumber
)

type token struct {
	kind   tokenKind
	text   string
	offset int
}

var (
	keywords  = []string{"AND", "OR", "NOT", "BETWEEN", "LIKE", "ESCAPE", "IN", "IS", "NULL", "TRUE", "FALSE"}
	operators = []string{"<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","}
	// numberSyntax is that of Java's literals.
	numberSyntax = regexp.MustCompile(`^(0[xX][[:xdigit:]]+[lL]?|\d+[lL]|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?[fFdD]?)`)
)

// scanner holds one token. After its first error it gives only the end.
type scanner struct {
	text  string
	next  int
	token token
	err   *Error
	// noComments reads "--" as two signs even if a line break follows.
	noComments bool
}

func (s *scanner) fail(offset int, format string, args ...any) {
	if s.err == nil {
		s.err = &Error{offset, fmt.Sprintf(format, args...)}
	}
	s.next = len(s.text)
	s.token = token{offset: len(s.text)}
}

func (s *scanner) advance() {
	rest := s.skipBlanks(s.text[s.next:])
	s.next = len(s.text) - len(rest)
	switch {
	case rest == "":
		s.emit(tokenEnd, "", 0)
	case rest[0] == '\'':
		s.quoted(tokenString, rest)
	case rest[0] == '"': // SQL's way to write a name such as "x-region"
		s.quoted(tokenName, rest)
	case rest[0] == '.' || '0' <= rest[0] && rest[0] <= '9':
		s.number(rest)
	default:
		s.word(rest)
	}
}

// skipBlanks also skips comments. As in ActiveMQ, "--" starts one only if a line break ends it.
func (s *scanner) skipBlanks(rest string) string {
	for {
		rest = strings.TrimLeft(rest, " \t\r\n\f")
		switch {
		case strings.HasPrefix(rest, "/*"):
			_, after, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				return rest
			}
			rest = after
		case strings.HasPrefix(rest, "--") && !s.noComments:
			end := strings.IndexAny(rest, "\r\n")
			if end < 0 {
				s.noComments = true // so that the search is not repeated
				return rest
			}
			rest = rest[end:]
		default:
			return rest
		}
	}
}

func (s *scanner) emit(kind tokenKind, text string, size int) {
	s.token = token{kind, text, s.next}
	s.next += size
}

// quoted reads up to the closing quote. A doubled quote stands for one.
func (s *scanner) quoted(kind tokenKind, rest string) {
	quote := rest[:1]
	for end := 1; end < len(rest); end++ {
		if rest[end] != quote[0] {
			continue
		}
		if !strings.HasPrefix(rest[end+1:], quote) {
			s.emit(kind, strings.ReplaceAll(rest[1:end], quote+quote, quote), end+1)
			return
		}
		end++
	}
	s.fail(s.next, "the quote is never closed")
}

func (s *scanner) number(rest string) {
	const longest = 512 // well beyond what a double can hold, and it keeps the search short
	text := numberSyntax.FindString(rest[:min(len(rest), longest)])
	if text == "" || nameLength(rest[len(text):]) > 0 {
		s.fail(s.next, "malformed number")
		return
	}
	s.emit(tokenNumber, text, len(text))
}

func nameLength(text string) int {
	end := strings.IndexFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '$' })
	if end < 0 {
		return len(text)
	}
	return end
}

func (s *scanner) word(rest string) {
	if name := rest[:nameLength(rest)]; name != "" {
		if upper := strings.ToUpper(name); len(upper) == len(name) && slices.Contains(keywords, upper) {
			s.emit(tokenSymbol, upper, len(name))
		} else {
			s.emit(tokenName, name, len(name))
		}
		return
	}
	for _, operator := range operators {
		if strings.HasPrefix(rest, operator) {
			s.emit(tokenSymbol, operator, len(operator))
			return
		}
	}
	s.fail(s.next, "unexpected character %.1q", rest)
}

// parseNumber takes what numberSyntax matched, with a sign before it or none.
func parseNumber(text string) (Value, bool) {
	text = strings.ToLower(text)
	if strings.Contains(text, "x") || !strings.ContainsAny(text, ".efd") {
		n, err := strconv.ParseInt(strings.TrimSuffix(text, "l"), 0, 64)
		return Int(n), err == nil
	}
	bits := 64
	if strings.HasSuffix(text, "f") {
		bits = 32
	}
	f, err := strconv.ParseFloat(strings.TrimRight(text, "fd"), bits)
	return Float(f), err == nil
}
