package broker

import (
	"slices"

	"github.com/leveretmq/leveret/frame"
)

// deaths are the entries of an x-death header, newest first.
type deaths []frame.Value

func deathField(entry frame.Value, name string) frame.Value {
	table, _ := entry.Table()
	value, _ := table.Get(name)
	return value
}

// cycles reports whether the message has been in a queue before, with no client's rejection since.
func (history deaths) cycles(queue string) bool {
	for _, entry := range history {
		if string(deathField(entry, "reason").Data) == reasonRejected.String() {
			return false
		}
		if string(deathField(entry, "queue").Data) == queue {
			return true
		}
	}
	return false
}

// recordDeath turns a reopened message into its dead letter, as RabbitMQ 4
// does. An x-death header that a client wrote is not believed.
func recordDeath(p *Publishing, queue string, why reason, r *rules, now int64) deaths {
	d, hidden := &p.Decoded, frame.Table(p.Hidden)
	if p.Protocol != 0 {
		hidden = hiddenOfDeadLetter(&p.Message)
	}
	_, diedBefore := hidden.Get(hiddenDied)
	var history deaths
	if list, ok := d.Headers.Get("x-death"); ok && diedBefore {
		history = slices.Collect(list.Items())
	}
	history = history.with(p, queue, why, now)

	facts := [...]struct {
		first, last string
		value       frame.Value
	}{
		{"x-first-death-exchange", "x-last-death-exchange", textValue(p.Exchange)},
		{"x-first-death-queue", "x-last-death-queue", frame.String(queue)},
		{"x-first-death-reason", "x-last-death-reason", frame.String(why.String())},
	}
	headers := frame.AppendField(make(frame.Table, 0, len(d.Headers)+512), "x-death", frame.Array(history...))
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
		headers = headers.Sorted()
	}
	d.Present, d.Headers, d.Expiration = d.Present&^frame.HasExpiration|frame.HasHeaders, headers, nil
	p.Properties = d.Append(make([]byte, 0, len(p.Properties)+len(headers)+4))

	p.Exchange = []byte(r.deadExchange)
	if r.deadKey != nil {
		p.RoutingKey, p.moreKeys, hidden = r.deadKey, nil, hidden.Without(hiddenKeys)
	}
	p.Hidden = hidden.With(hiddenDied, frame.Void())
	return history
}

// with moves the entry for a queue and reason to the front and counts one more, or makes that entry.
func (history deaths) with(p *Publishing, queue string, why reason, now int64) deaths {
	for i, entry := range history {
		if string(deathField(entry, "queue").Data) == queue && string(deathField(entry, "reason").Data) == why.String() {
			table, _ := entry.Table()
			count, _ := deathField(entry, "count").Int()
			return slices.Insert(slices.Delete(history, i, i+1), 0, frame.Nested(table.With("count", frame.Long(count+1))))
		}
	}
	entry := make(frame.Table, 0, 256)
	if p.Decoded.Present&frame.HasExpiration != 0 {
		entry = frame.AppendField(entry, "original-expiration", textValue(p.Decoded.Expiration))
	}
	entry = frame.AppendField(entry, "count", frame.Long(1))
	entry = frame.AppendField(entry, "reason", frame.String(why.String()))
	entry = frame.AppendField(entry, "queue", frame.String(queue))
	entry = frame.AppendField(entry, "time", frame.Timestamp(now/1000))
	entry = frame.AppendField(entry, "exchange", textValue(p.Exchange))
	entry = frame.AppendField(entry, "routing-keys", textArray(visibleKeys(p)))
	return slices.Insert(history, 0, frame.Nested(entry))
}

// visibleKeys are the routing keys less one occurrence of each from BCC.
func visibleKeys(p *Publishing) [][]byte {
	keys := append([][]byte{p.RoutingKey}, p.moreKeys...)
	list, ok := frame.Table(p.Hidden).Get(hiddenBlind)
	if !ok {
		return keys
	}
	blind := map[string]int{}
	for _, key := range appendTexts(nil, list) {
		blind[string(key)]++
	}
	return slices.DeleteFunc(keys, func(key []byte) bool {
		blind[string(key)]--
		return blind[string(key)] >= 0
	})
}
