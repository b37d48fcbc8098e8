package message

import (
	"fmt"

	"github.com/leveretmq/leveret/index"
)

// ID names one message to an operator. The zero ID is before every message.
//
// A position alone would not do, for numbers start again in a queue that is declared anew, for
// transient messages after a restart, and in a data directory that is restored or reset.
type ID struct {
	Position    index.Position
	Fingerprint uint64
}

const idFormat = "%016x-%d-%d-%d"

func (id ID) String() string {
	lane := id.Position.Seq.Lane()
	return fmt.Sprintf(idFormat, id.Fingerprint, lane, id.Position.Seq.Number(), id.Position.Arrival.Number())
}

// ParseID reads what String wrote.
func ParseID(text string) (id ID, ok bool) {
	var lane index.Lane
	var number, arrival uint64
	_, err := fmt.Sscanf(text, idFormat, &id.Fingerprint, &lane, &number, &arrival)
	id.Position = index.Position{Seq: lane.Seq(number), Arrival: (lane | 1).Seq(arrival)}
	// A number that is out of range does not come back the same.
	return id, err == nil && number > 0 && id.String() == text
}
