// Package pattern matches the names of queues, exchanges and topics against the patterns of permissions and policies.
package pattern

import (
	"log/slog"
	"sync"

	"github.com/leveretmq/leveret/internal/pcre"
)

// Pattern is a regular expression that matches anywhere in a name. The nil Pattern matches nothing.
type Pattern struct {
	re   *pcre.Pattern // nil matches everything
	text string

	log    *slog.Logger // if set, it is told of the first match that runs out of time
	warned sync.Once
}

// Any matches every name. Compile returns it for the usual ways of saying so.
var Any = new(Pattern)

// Compile parses a pattern in PCRE's syntax.
func Compile(text string) (*Pattern, error) {
	if text == ".*" || text == "^.*" || text == "" {
		return Any, nil
	}
	re, err := pcre.Compile(text)
	if err != nil {
		return nil, err
	}
	return &Pattern{re: re, text: text}, nil
}

// LogTo says where to warn of a match that runs out of time. Call it before the first match.
func (p *Pattern) LogTo(log *slog.Logger) {
	if p != nil && p != Any {
		p.log = log
	}
}

// Matches takes a match that runs out of time for a failure, as RabbitMQ does with one that reaches PCRE's limit.
func (p *Pattern) Matches(name string) bool {
	if p == nil || p.re == nil {
		return p != nil
	}
	matched, err := p.re.Match(name)
	if err != nil && p.log != nil {
		p.warned.Do(func() { p.log.Warn("a pattern takes too long on a name, which counts as no match", "pattern", p.text) })
	}
	return matched
}
