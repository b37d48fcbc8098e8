package broker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/selector"
	"github.com/leveretmq/leveret/internal/store"
)

const (
	// SelectorArgument makes a consumer skip the messages that do not match, and a queue never get them.
	SelectorArgument = "x-selector"
	// JMSPriorityArgument gives a queue JMS's ten priorities. Unlike x-max-priority, a redeclare may leave it out.
	JMSPriorityArgument = "x-jms-priority"
	// HiddenTime is where a front end may keep JMSTimestamp, since the timestamp property has only seconds.
	HiddenTime = "jms-time"

	jmsDefaultPriority, jmsMaxPriority = 4, 9
)

func validSelector(v frame.Value) string {
	if why := ofKind('S')(v); why != "" {
		return why
	}
	if _, err := selector.Parse(string(v.Data)); err != nil {
		return fmt.Sprintf("%q", err)
	}
	return ""
}

// selectorOf takes a value that validSelector has passed.
func selectorOf(v frame.Value) *selector.Selector {
	s, _ := selector.Parse(string(v.Data))
	return s
}

// jmsFields shows a message to selectors under JMS's names.
type jmsFields struct {
	properties frame.Properties
	hidden     frame.Table
}

func (f *jmsFields) show(m *store.Message) {
	_ = f.properties.Decode(m.Properties) // they were checked on their way in
	f.hidden = m.Hidden
}

// Field implements selector.Fields.
func (f *jmsFields) Field(name string) selector.Value {
	if strings.HasPrefix(name, "JMS") {
		if v, ok := f.hidden.Get(name); ok {
			return selectorValue(v)
		}
		if v, ok := f.standard(name); ok {
			return v
		}
	}
	v, _ := f.properties.Headers.Get(name)
	return selectorValue(v)
}

var persistentText, nonPersistentText = []byte("PERSISTENT"), []byte("NON_PERSISTENT")

func (f *jmsFields) standard(name string) (v selector.Value, present bool) {
	p := &f.properties
	switch name {
	case "JMSPriority":
		if p.Present&frame.HasPriority == 0 {
			return selector.Int(jmsDefaultPriority), true
		}
		return selector.Int(int64(p.Priority)), true
	case "JMSDeliveryMode":
		if p.DeliveryMode == persistent {
			return selector.Text(persistentText), true
		}
		return selector.Text(nonPersistentText), true
	case "JMSTimestamp":
		if exact, ok := f.hidden.Get(HiddenTime); ok {
			return selectorValue(exact), true
		}
		return selector.Int(int64(p.Timestamp) * 1000), true
	case "JMSCorrelationID":
		return selector.Text(p.CorrelationID), p.Present&frame.HasCorrelationID != 0
	case "JMSMessageID":
		return selector.Text(p.MessageID), p.Present&frame.HasMessageID != 0
	case "JMSType":
		return selector.Text(p.Type), p.Present&frame.HasType != 0
	case "JMSXUserID":
		return selector.Text(p.UserID), p.Present&frame.HasUserID != 0
	case "JMSXGroupID":
		group, ok := p.Headers.Get(GroupHeader)
		return selectorValue(group), ok
	}
	return v, false
}

func selectorValue(v frame.Value) selector.Value {
	if v.Kind == 'S' {
		return selector.Text(v.Data)
	}
	if n, ok := v.Int(); ok {
		return selector.Int(n)
	}
	if f, ok := v.Float(); ok {
		return selector.Float(f)
	}
	if b, ok := v.Bool(); ok {
		return selector.Bool(b)
	}
	if v.Kind == 0 || v.Kind == 'V' {
		return selector.Value{}
	}
	return selector.Opaque()
}

// applySelectors drops from the answer the queues whose selector a message does not match.
func (r *routing) applySelectors(p *Publishing) {
	r.fields, r.exchange = jmsFields{p.Decoded, p.Hidden}, nil
	r.keep(func(q *Queue) bool { return q.selector == nil || q.selector.Matches(&r.fields) })
	r.fields = jmsFields{}
}

func anySelective(queues []*Queue) bool {
	return slices.ContainsFunc(queues, func(q *Queue) bool { return q.selector != nil })
}
