package broker

import (
	"fmt"
	"time"

	"github.com/dlclark/regexp2"
)

const (
	maxPatternSize = 64 << 10
	// matchTimeout ends a match that backtracks without end. An honest one takes microseconds.
	matchTimeout = 250 * time.Millisecond
)

// pattern is a Perl-style regular expression that matches anywhere in a name. The nil pattern matches nothing.
type pattern struct {
	re *regexp2.Regexp // nil matches everything
}

var anyName = new(pattern)

func compilePattern(text string) (*pattern, error) {
	switch {
	case text == ".*" || text == "^.*" || text == "":
		return anyName, nil
	case len(text) > maxPatternSize:
		return nil, fmt.Errorf("longer than %d bytes", maxPatternSize)
	}
	re, err := regexp2.Compile(text, regexp2.RE2) // which adds [[:alpha:]] and (?P<name>), and keeps \w and \d to ASCII, as in PCRE
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = matchTimeout
	return &pattern{re}, nil
}

// matches takes a match that runs out of time for a failure.
func (p *pattern) matches(name string) bool {
	if p == nil || p.re == nil {
		return p != nil
	}
	ok, err := p.re.MatchString(name)
	return ok && err == nil
}

// grantPattern compiles a permission's pattern once for all connections. There the empty pattern means the empty name.
func (b *Broker) grantPattern(text string) *pattern {
	if text == "" {
		text = "^$"
	}
	cached, ok := b.patterns.Load(text)
	if !ok {
		p, _ := compilePattern(text) // one that does not compile grants nothing
		cached, _ = b.patterns.LoadOrStore(text, p)
	}
	return cached.(*pattern)
}
