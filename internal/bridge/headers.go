package bridge

import (
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
)

// edit lets change alter a message's properties, and returns its answer. Properties that do not decode are left for the target to refuse.
func edit(m *client.Message, change func(*frame.Properties) bool) bool {
	var p frame.Properties
	if p.Decode(m.Properties) != nil {
		return true
	}
	forward := change(&p)
	if len(p.Headers) > 0 {
		p.Present |= frame.HasHeaders
	}
	m.Properties = p.Append(nil)
	return forward
}

// texts appends pairs of a name and a string to a copy of a table.
func texts(t frame.Table, pairs ...string) frame.Table {
	t = slices.Clip(t)
	for pair := range slices.Chunk(pairs, 2) {
		t = frame.AppendField(t, pair[0], frame.String(pair[1]))
	}
	return t
}

// noteRoute keeps a message's exchange and routing key in its headers, before it is published straight to a queue.
func noteRoute(m *client.Message, headers frame.Table) frame.Table {
	return headers.With("x-original-exchange", frame.String(string(m.Exchange))).With("x-original-routing-key", frame.String(string(m.RoutingKey)))
}

// renameCC renames the CC header, which would route a message again.
func renameCC(headers frame.Table) frame.Table {
	if copies, ok := headers.Get("CC"); ok {
		return headers.Without("CC").With("x-original-cc", copies)
	}
	return headers
}

// prepend puts an entry at the head of the array that a table has under a name.
func prepend(t frame.Table, name string, entry frame.Table) frame.Table {
	trail, _ := t.Get(name)
	return t.With(name, frame.Array(slices.AppendSeq([]frame.Value{frame.Nested(entry)}, trail.Items())...))
}

// field returns a field of an entry of such an array.
func field(entry frame.Value, name string) frame.Value {
	t, _ := entry.Table()
	value, _ := t.Get(name)
	return value
}
