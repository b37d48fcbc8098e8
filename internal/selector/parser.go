package selector

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// parser has one method for each level of precedence, loosest first.
type parser struct {
	scanner
	comparer
	refused             []string // names
	depth, patternBytes int
}

// typed is an expression and what the text tells of its type: kindOpaque if only a message can.
type typed struct {
	expression
	kind   kind
	offset int
}

// accept takes the token if it is one of some symbols, and returns it or "".
func (p *parser) accept(symbols ...string) string {
	symbol := p.token.text
	if p.token.kind != tokenSymbol || !slices.Contains(symbols, symbol) {
		return ""
	}
	p.advance()
	return symbol
}

func (p *parser) expect(symbol string) {
	if p.accept(symbol) == "" {
		p.expected(symbol)
	}
}

func (p *parser) expected(what string) {
	if p.token.kind == tokenEnd {
		p.fail(p.token.offset, "expected %s but found the end", what)
	} else {
		p.fail(p.token.offset, "expected %s but found %.40q", what, p.token.text)
	}
}

// require refuses an expression that cannot be of a kind.
func (p *parser) require(want kind, e typed) expression {
	if _, sum := e.expression.(*arithmetic); sum && want == kindBool {
		e.kind = kindInt // or a string, but no condition
	}
	if e.kind != want && e.kind != kindOpaque && (!want.numeric() || !e.kind.numeric()) {
		p.fail(e.offset, "expected %s but found %s", want, e.kind)
	}
	if name, ok := e.expression.(identifier); ok && want == kindBool {
		return flag{name}
	}
	return e.expression
}

// condition parses the whole text.
func (p *parser) condition() expression {
	p.advance()
	root := p.require(kindBool, p.or())
	if p.token.kind != tokenEnd {
		p.expected("an operator or the end")
	}
	return root
}

func (p *parser) nested(parse func() typed) typed {
	p.depth++
	if p.depth > MaxDepth {
		p.fail(p.token.offset, "it is nested more than %d deep", MaxDepth)
	}
	defer func() { p.depth-- }()
	return parse()
}

func (p *parser) or() typed  { return p.junction("OR", p.and) }
func (p *parser) and() typed { return p.junction("AND", p.not) }

func (p *parser) junction(keyword string, operand func() typed) typed {
	first := operand()
	if p.accept(keyword) == "" {
		return first
	}
	e := &junction{decisive: keyword == "OR", operands: []expression{p.require(kindBool, first)}}
	for more := true; more; more = p.accept(keyword) != "" {
		e.operands = append(e.operands, p.require(kindBool, operand()))
	}
	return typed{e, kindBool, first.offset}
}

func (p *parser) not() typed {
	offset := p.token.offset
	if p.accept("NOT") == "" {
		return p.predicate()
	}
	return typed{negation{p.require(kindBool, p.nested(p.not))}, kindBool, offset}
}

func (p *parser) predicate() typed {
	left := p.sum()
	if operator := p.accept("=", "<>", "<", "<=", ">", ">="); operator != "" {
		return typed{p.comparison(operator, left, p.sum()), kindBool, left.offset}
	}
	var e expression
	negated := p.accept("NOT") != ""
	switch {
	case !negated && p.accept("IS") != "":
		negated = p.accept("NOT") != ""
		e = nullTest{left.expression}
		p.expect("NULL")
	case p.accept("BETWEEN") != "":
		low := p.sum()
		p.expect("AND")
		e = &between{p.comparer, left.expression, low.expression, p.sum().expression, negated}
		negated = false
	case p.accept("IN") != "":
		e = &membership{p.require(kindText, left), p.members()}
	case p.accept("LIKE") != "":
		e = &likeTest{p.require(kindText, left), p.pattern()}
	default:
		if negated {
			p.expected("BETWEEN, IN or LIKE")
		}
		return left
	}
	if negated {
		e = negation{e}
	}
	return typed{e, kindBool, left.offset}
}

func (p *parser) comparison(operator string, left, right typed) expression {
	if operator != "=" && operator != "<>" && (left.kind == kindBool || right.kind == kindBool) {
		p.fail(left.offset, "conditions cannot be compared by %s", operator)
	}
	if left.kind != kindOpaque && !p.convertsStrings {
		p.require(left.kind, right)
	}
	return &comparison{p.comparer, operator, left.expression, right.expression}
}

func (p *parser) members() map[string]bool {
	members := map[string]bool{}
	p.expect("(")
	for more := true; more; more = p.accept(",") != "" {
		members[p.quotedString()] = true
	}
	p.expect(")")
	return members
}

func (p *parser) quotedString() string {
	text := p.token.text
	if p.token.kind != tokenString {
		p.expected("a string in single quotes")
	}
	p.advance()
	return text
}

// pattern turns a LIKE pattern, and its ESCAPE clause, into a regular expression.
func (p *parser) pattern() *regexp.Regexp {
	offset := p.token.offset
	pattern, escape := p.quotedString(), rune(-1)
	p.patternBytes += len(pattern)
	if p.patternBytes > MaxPattern {
		p.fail(offset, "its patterns are longer than %d bytes", MaxPattern)
		return nil
	}
	if p.accept("ESCAPE") != "" {
		text := p.quotedString()
		escape, _ = utf8.DecodeRuneInString(text)
		if utf8.RuneCountInString(text) != 1 {
			p.fail(offset, "the escape must be one character")
		}
	}
	var source strings.Builder
	runes := []rune(pattern)
	for i := 0; i < len(runes); i++ {
		switch r := runes[i]; {
		case r == escape && i+1 < len(runes) && slices.Contains([]rune{'%', '_', escape}, runes[i+1]): // elsewhere it is an ordinary character
			i++
			source.WriteString(regexp.QuoteMeta(string(runes[i])))
		case r == '%':
			source.WriteString(".*")
		case r == '_':
			source.WriteString(".")
		default:
			source.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	compiled, err := regexp.Compile(`(?s)^` + source.String() + `$`)
	if err != nil {
		p.fail(offset, "the pattern is malformed")
	}
	return compiled
}

func (p *parser) sum() typed     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() typed { return p.arithmetic(p.signed, "*", "/", "%") }

func (p *parser) arithmetic(operand func() typed, symbols ...string) typed {
	first := operand()
	operator := p.accept(symbols...)
	if operator == "" {
		return first
	}
	e := &arithmetic{first: first.expression}
	result := typed{e, first.kind, first.offset}
	for ; operator != ""; operator = p.accept(symbols...) {
		next := operand()
		joins := operator == "+" && (result.kind == kindText || result.kind == kindOpaque)
		if !joins {
			p.require(kindInt, result)
			p.require(kindInt, next)
			result.kind = kindInt
		}
		e.operators, e.operands = append(e.operators, operator[0]), append(e.operands, next.expression)
	}
	return result
}

func (p *parser) signed() typed {
	offset := p.token.offset
	sign := p.accept("+", "-")
	if p.token.kind == tokenNumber { // read with its sign, or the least integer would be out of range
		v, ok := parseNumber(sign + p.token.text)
		if !ok {
			p.fail(offset, "the number is malformed or out of range")
		}
		p.advance()
		return typed{literal(v), v.kind, offset}
	}
	if sign == "" {
		return p.primary()
	}
	operand := p.nested(p.signed)
	if sign == "+" {
		return operand
	}
	return typed{&arithmetic{literal(Int(-1)), []byte("*"), []expression{p.require(kindInt, operand)}}, kindInt, offset}
}

func (p *parser) primary() typed {
	t := p.token
	switch {
	case t.kind == tokenName:
		if slices.Contains(p.refused, t.text) {
			p.fail(t.offset, "%s is not supported by this broker", t.text)
		}
		p.advance()
		return typed{identifier(t.text), kindOpaque, t.offset}
	case t.kind == tokenString:
		p.advance()
		return typed{literal(Text([]byte(t.text))), kindText, t.offset}
	case p.accept("TRUE", "FALSE") != "":
		return typed{literal(Bool(t.text == "TRUE")), kindBool, t.offset}
	case p.accept("(") != "":
		e := p.nested(p.or)
		p.expect(")")
		return e
	}
	p.expected("a name, a literal or (")
	return typed{literal{}, kindOpaque, t.offset}
}
