package message

import (
	"bytes"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/leveretmq/leveret/frame"
)

const (
	// GroupHeader names a message's group. A group's messages go, in order, to one consumer at a time.
	GroupHeader = "x-group-id"
	// GroupEndHeader lets the group go to another consumer after this message, if it is true.
	GroupEndHeader = "x-group-end"

	delayHeader = "x-delay"
	keyHeader   = "x-deduplication-header"
	// textKey starts a DeduplicationKey that is a text.
	textKey = "s"
)

// groupHint leaves out the "x-", with which so many names begin that a search for it is slow.
var groupHint = []byte(GroupHeader[len("x-"):])

// Group is a message's group. Two groups whose keys collide just share a consumer.
type Group struct {
	Key           uint64
	Grouped, Last bool
}

// GroupOf reads a message's group from its headers.
func GroupOf(headers frame.Table) (g Group) {
	if !bytes.Contains(headers, groupHint) { // far quicker than walking the table
		return g
	}
	id, _ := headers.Get(GroupHeader)
	if text, ok := id.Text(); ok && len(text) > 0 {
		g.Key, g.Grouped = xxhash.Sum64(text), true
	} else if n, ok := id.Int(); ok {
		g.Key, g.Grouped = uint64(n), true
	}
	end, _ := headers.Get(GroupEndHeader)
	last, _ := end.Bool()
	g.Last = last || string(end.Data) == "true"
	return g
}

// DeduplicationKey returns what makes two messages duplicates, if a message has that.
func DeduplicationKey(headers frame.Table) (string, bool) {
	v, ok := headers.Get(keyHeader)
	if !ok || v.Kind == 'V' {
		return "", false
	}
	if text, ok := v.Text(); ok {
		return textKey + string(text), true
	}
	return "v" + ValueText(v), true
}

// DelayOf returns zero for a message that is to be routed at once. No delay is longer than MaxTTL.
func DelayOf(headers frame.Table) int64 {
	v, _ := headers.Get(delayHeader)
	if delay, ok := LooseInt(v); ok {
		return min(max(delay, 0), MaxTTL)
	}
	// What is left has a fraction, is too large for an integer, or is no number.
	delay, ok := v.Float()
	if text, isText := v.Text(); isText && !ok {
		delay, _ = strconv.ParseFloat(string(text), 64) // zero for no number, and infinite for a huge one
	}
	if delay > 0 {
		return int64(min(delay, MaxTTL))
	}
	return 0
}

// SetDelayLeft is for a delayed message that moves from one copy of its exchange's queue to another.
func (m *Message) SetDelayLeft(delay int64) {
	m.Annotations = frame.Table(m.Annotations).With(annotationDelayLeft, frame.Long(delay))
}

// DelayLeft returns for how long a message that has been routed to a delayed exchange's queue is to stay there.
func (p *Publishing) DelayLeft() int64 {
	v, _ := p.Annotation(annotationDelayLeft)
	if left, moved := v.Int(); moved {
		return min(max(left, 1), MaxTTL)
	}
	return DelayOf(p.Decoded.Headers)
}

// EndDelay readies a reopened message that leaves a delayed exchange. Its x-delay is negated, as
// RabbitMQ's plugin does, which also keeps it from being held again.
func (p *Publishing) EndDelay() {
	d := &p.Decoded
	if _, moved := p.Annotation(annotationDelayLeft); moved {
		p.Annotations = frame.Table(p.Annotations).Without(annotationDelayLeft)
	}
	d.Headers = d.Headers.AppendWith(p.room(len(d.Headers)+8), delayHeader, frame.Long(-DelayOf(d.Headers)))
	p.encodeView()
	_ = p.ReadTTL() // it was checked on its way in
}

// SetDeliveryCount tells a consumer how often the message has come back.
func (m *Message) SetDeliveryCount(returns uint16) {
	var p frame.Properties
	if p.Decode(m.View()) != nil {
		return
	}
	p.Present |= frame.HasHeaders
	p.Headers = p.Headers.With("x-delivery-count", frame.Long(int64(returns)))
	m.SetView(p.Append(nil))
}
