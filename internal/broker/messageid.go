package broker

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// MessageID names one message to an operator. The zero MessageID is before every message.
//
// A position alone would not do, for numbers start again in a queue that is declared anew, for
// transient messages after a restart, and in a data directory that is restored or reset.
type MessageID struct {
	Position    index.Position
	Fingerprint uint64
}

const messageIDFormat = "%016x-%d-%d-%d"

func (id MessageID) String() string {
	lane := id.Position.Seq.Lane()
	return fmt.Sprintf(messageIDFormat, id.Fingerprint, lane, id.Position.Seq.Number(), id.Position.Arrival.Number())
}

// ParseMessageID reads what String wrote.
func ParseMessageID(text string) (id MessageID, ok bool) {
	var lane index.Lane
	var number, arrival uint64
	_, err := fmt.Sscanf(text, messageIDFormat, &id.Fingerprint, &lane, &number, &arrival)
	id.Position = index.Position{Seq: lane.Seq(number), Arrival: (lane | 1).Seq(arrival)}
	// A number that is out of range does not come back the same.
	return id, err == nil && number > 0 && id.String() == text
}

// identify gives a persistent message the same id after a restart, and on every replica.
func (q *Queue) identify(at index.Position, m *message.Message) MessageID {
	var run uint64
	if !q.durable || !at.Seq.Lane().Durable() {
		run = q.vhost.broker.runID
	}
	renumbered := bit(q.replica != nil, 1) // a queue that becomes replicated numbers its messages anew
	hash := xxhash.New()
	for _, n := range [...]uint64{q.def.ID, run, renumbered, uint64(at.Seq)} {
		_, _ = hash.Write(binary.LittleEndian.AppendUint64(nil, n)) // a hash cannot fail
	}
	for _, part := range [...][]byte{m.Exchange, m.RoutingKey, m.Properties, m.Body} {
		_, _ = hash.Write(part)
	}
	return MessageID{at, hash.Sum64()}
}
