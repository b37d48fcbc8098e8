package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
)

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

func checkQueueSelector(name amqperr.Resource, arguments frame.Table) error {
	v, ok := arguments.Get(SelectorArgument)
	if why := validSelector(v); ok && why != "" {
		return invalidArgument(name, SelectorArgument, why)
	}
	return nil
}

// selectorOf takes a value that validSelector has passed.
func selectorOf(v frame.Value) *selector.Selector {
	s, _ := selector.Parse(string(v.Data))
	return s
}

// applySelectors drops from the answer the queues whose selector a message does not match.
func (r *routing) applySelectors(p *message.Publishing) {
	r.exchange = nil
	r.fields.ShowPublishing(p, time.Now().UnixMilli())
	r.keep(func(q *Queue) bool {
		r.fields.ShowPlace(q.def.Name, 0, false)
		return q.selector == nil || q.selector.Matches(&r.fields)
	})
	r.fields = message.Fields{}
}

func anySelective(queues []*Queue) bool {
	return slices.ContainsFunc(queues, func(q *Queue) bool { return q.selector != nil })
}

const (
	// SelectorArgument .
	SelectorArgument = "x-selector"
	// JMSPriorityArgument .
	JMSPriorityArgument = "x-jms-priority"
)
