package message

import (
	"bytes"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/frame"
)

func TestRecycledMemoryGivesTheSameDeadLetters(t *testing.T) {
	die := func(p *Publishing, m Message, queue string) Message {
		p.Message = m
		if err := p.Reopen(); err != nil {
			t.Fatal(err)
		}
		p.RecordDeath(Death{Queue: queue, Reason: Rejected, Exchange: "dead"})
		return p.Clone()
	}
	var recycled Publishing
	for _, size := range []int{1, 255, 40, 1} {
		name := strings.Repeat("n", size)
		properties := frame.Properties{Present: frame.HasHeaders, Headers: frame.AppendField(nil, name, frame.String(strings.Repeat(name, 9)))}
		m := Message{Exchange: []byte(name), RoutingKey: []byte(name), Properties: properties.Append(nil)}
		for _, queue := range []string{name, "other", name} {
			recycled.Recycle()
			got := die(&recycled, m, queue)
			m = die(new(Publishing), m, queue)
			if !bytes.Equal(got.AppendTo(nil), m.AppendTo(nil)) {
				t.Fatalf("with names of %d bytes: got %q, want %q", size, got.Properties, m.Properties)
			}
		}
	}
}
