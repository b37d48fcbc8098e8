package openwire

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// readingClient models how ActiveMQ's client reads and acknowledges, against a consumer's window.
type readingClient struct {
	consumer
	byPriority       bool
	prefetched, read []*codec.Message
	acknowledged     map[int64]bool
}

func (c *readingClient) receive(number int64, priority uint8) {
	m := &codec.Message{Priority: priority, ID: codec.MessageID{Producer: codec.ID{Connection: []byte("p")}, Sequence: number, BrokerSequence: number}}
	c.window.add(m, uint64(number))
	c.prefetched = append(c.prefetched, m)
}

// readOne looks only at the messages that have crossed the network.
func (c *readingClient) readOne(arrived int) {
	best := 0
	for i, m := range c.prefetched[:arrived] {
		if c.byPriority && m.Priority > c.prefetched[best].Priority {
			best = i
		}
	}
	c.read = append(c.read, c.prefetched[best])
	c.prefetched = slices.Delete(c.prefetched, best, best+1)
}

func (c *readingClient) acknowledge(t *testing.T) {
	if len(c.read) == 0 {
		return
	}
	for _, m := range c.read {
		c.acknowledged[m.ID.BrokerSequence] = true
	}
	ack := &codec.MessageAck{Type: codec.AckStandard, First: c.read[0].ID, Last: c.read[len(c.read)-1].ID, Count: int32(len(c.read))}
	places, _ := c.appendMeant(nil, ack, false)
	for _, i := range places {
		d := &c.window.entries[i]
		if !c.acknowledged[d.number] || d.settled {
			t.Fatalf("message %d was settled unread, or twice", d.number)
		}
		c.window.settle(d)
	}
	c.window.compact()
	c.read = nil
}

func TestRangesSettleAllThatWasReadAndNothingElse(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 1))
		c := &readingClient{consumer: consumer{conn: new(connection)}, byPriority: seed%2 == 0, acknowledged: map[int64]bool{}}
		priorities, arrived := 1+random.IntN(4), 0
		for number := int64(1); number <= 60 || len(c.prefetched) > 0; {
			switch step := random.IntN(10); {
			case step < 4 && number <= 60:
				c.receive(number, uint8(random.IntN(priorities)))
				number++
			case step < 9 && len(c.prefetched) > 0:
				arrived = max(arrived, 1+random.IntN(len(c.prefetched)))
				c.readOne(arrived)
				arrived--
			case step == 9:
				c.acknowledge(t)
				if priorities == 1 && c.window.unsettled(0, len(c.window.entries)-1) != len(c.prefetched) {
					t.Fatalf("seed %d: an acknowledgement of equal priorities did not take effect at once", seed)
				}
			}
		}
		c.acknowledge(t)
		if left := c.window.unsettled(0, len(c.window.entries)-1); left > 0 {
			t.Fatalf("seed %d: %d messages are left after all were acknowledged", seed, left)
		}
	}
}
