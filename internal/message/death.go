package message

import (
	"math"
	"slices"

	"github.com/leveretmq/leveret/frame"
)

// Reason is why a message leaves its queue undelivered.
type Reason uint8

// The reasons, which x-death shows.
const (
	Rejected Reason = iota
	Expired
	MaxLength
	DeliveryLimit
)

func (r Reason) String() string {
	return [...]string{"rejected", "expired", "maxlen", "delivery_limit"}[r]
}

// entryRoom is enough for an entry of x-death with names of a usual length.
const entryRoom = 320

// Deaths are the entries of an x-death header, newest first.
type Deaths []frame.Value

// Cycles reports whether the message has been in a queue before, with no client's rejection since.
func (history Deaths) Cycles(queue string) bool {
	for _, entry := range history {
		if string(Field(entry, "reason").Data) == Rejected.String() {
			return false
		}
		if string(Field(entry, "queue").Data) == queue {
			return true
		}
	}
	return false
}

// Death is how a message has died, and where its dead letter goes.
type Death struct {
	Queue    string
	Reason   Reason
	Time     int64 // in Unix milliseconds
	Exchange string
	Key      []byte // nil keeps the message's own keys
}

// RecordDeath turns a reopened message into its dead letter, as RabbitMQ 4
// does. An x-death header that a client wrote is not believed.
func (p *Publishing) RecordDeath(death Death) {
	d, annotations := &p.Decoded, frame.Table(p.Annotations)
	if p.Format != AMQP091 {
		annotations = p.deadLetterAnnotations()
	}
	_, diedBefore := annotations.Get(annotationDied)
	history := p.Deaths[:0]
	if list, ok := d.Headers.Get("x-death"); ok && diedBefore {
		history = slices.AppendSeq(history, list.Items())
	}
	history = history.with(p, death.Queue, death.Reason, death.Time)
	d.Headers = p.deathHeaders(death.Queue, death.Reason, history, diedBefore)
	d.Present, d.Expiration = d.Present&^frame.HasExpiration|frame.HasHeaders, nil
	p.Exchange = append(p.room(len(death.Exchange)), death.Exchange...)
	if death.Key != nil {
		p.RoutingKey, p.MoreKeys = death.Key, nil
		annotations = annotations.Without(annotationKeys)
	}
	p.Annotations = annotations.AppendWith(p.room(len(annotations)+8), annotationDied, frame.Void())
	p.encodeView()
	p.Deaths = history
}

func (p *Publishing) deathHeaders(queue string, why Reason, history Deaths, diedBefore bool) frame.Table {
	d := &p.Decoded
	facts := [...]struct {
		first, last string
		value       frame.Value
	}{
		{"x-first-death-exchange", "x-last-death-exchange", Text(p.Exchange)},
		{"x-first-death-queue", "x-last-death-queue", frame.String(queue)},
		{"x-first-death-reason", "x-last-death-reason", frame.String(why.String())},
	}
	headers := frame.AppendField(p.room(len(d.Headers)+3*entryRoom), "x-death", frame.ArrayIn(p.room(len(d.Headers)+entryRoom), history...))
	for _, fact := range facts {
		if !diedBefore {
			headers = frame.AppendField(headers, fact.first, fact.value)
		}
	}
	for _, fact := range facts {
		headers = frame.AppendField(headers, fact.last, fact.value)
	}
	ours := headers
	for name, value := range d.Headers.All() {
		if _, replaced := ours.Get(string(name)); !replaced {
			headers = frame.AppendField(headers, string(name), value)
		}
	}
	if len(headers) > len(ours) {
		headers = headers.AppendSorted(p.room(len(headers)))
	}
	return headers
}

// ForgetDeaths has the message's next death start a new history. The old one could make that look like a cycle, which drops it.
func (m *Message) ForgetDeaths() { m.Annotations = frame.Table(m.Annotations).Without(annotationDied) }

// Revive gives a reopened dead letter the exchange and key that it had in the queue where it last died, and returns that queue.
func (p *Publishing) Revive() (queue string, died bool) {
	history, _ := p.Decoded.Headers.Get("x-death")
	for last := range history.Items() {
		exchange, keys := Field(last, "exchange").Data, appendTexts(nil, Field(last, "routing-keys"))
		if len(keys) > 0 && len(keys[0]) <= math.MaxUint8 && len(exchange) <= math.MaxUint8 {
			p.Exchange, p.RoutingKey = exchange, keys[0]
		}
		return string(Field(last, "queue").Data), true
	}
	return "", false
}

// with moves the entry for a queue and reason to the front and counts one more, or makes that entry.
func (history Deaths) with(p *Publishing, queue string, why Reason, now int64) Deaths {
	for i, entry := range history {
		if string(Field(entry, "queue").Data) == queue && string(Field(entry, "reason").Data) == why.String() {
			table, _ := entry.Table()
			count, _ := Field(entry, "count").Int()
			return slices.Insert(slices.Delete(history, i, i+1), 0, frame.Nested(table.With("count", frame.Long(count+1))))
		}
	}
	entry := frame.Table(p.room(entryRoom))
	if p.Decoded.Present&frame.HasExpiration != 0 {
		entry = frame.AppendField(entry, "original-expiration", Text(p.Decoded.Expiration))
	}
	entry = frame.AppendField(entry, "count", frame.Long(1))
	entry = frame.AppendField(entry, "reason", frame.String(why.String()))
	entry = frame.AppendField(entry, "queue", frame.String(queue))
	entry = frame.AppendField(entry, "time", frame.Timestamp(now/1000))
	entry = frame.AppendField(entry, "exchange", Text(p.Exchange))
	entry = frame.AppendField(entry, "routing-keys", visibleKeys(p))
	return slices.Insert(history, 0, frame.Nested(entry))
}

// visibleKeys are the routing keys less one occurrence of each from BCC.
func visibleKeys(p *Publishing) frame.Value {
	list, hides := frame.Table(p.Annotations).Get(annotationBCC)
	if !hides && len(p.MoreKeys) == 0 {
		return frame.ArrayIn(p.room(len(p.RoutingKey)+8), Text(p.RoutingKey))
	}
	keys := append([][]byte{p.RoutingKey}, p.MoreKeys...)
	hidden := map[string]int{}
	for _, key := range appendTexts(nil, list) {
		hidden[string(key)]++
	}
	return TextArray(slices.DeleteFunc(keys, func(key []byte) bool {
		hidden[string(key)]--
		return hidden[string(key)] >= 0
	}))
}
