package client

import "github.com/leveretmq/leveret/frame"

// HeadSize is how much of a delivered body is kept.
const HeadSize = 16

// Event says what has arrived.
type Event int

// The events.
const (
	NeedMore  Event = iota // no whole event is buffered: call Fill
	Delivered              // see Message
	Confirmed              // see Confirm
	Committed              // a transaction has taken effect
	Cancelled              // no more will be delivered
	Closed                 // the closing handshake is over
	Reply                  // any other answer
)

func (e Event) String() string {
	return [...]string{"silence", "delivery", "confirm", "commit", "cancellation", "close", "reply"}[e]
}

// Message is what is kept of a delivery.
type Message struct {
	Tag        uint64
	Size       uint64
	Head       [HeadSize]byte
	Properties []byte // only with KeepProperties
}

// Arrival holds the details of the latest event.
type Arrival struct {
	Message Message
	Confirm frame.BasicAck
}

// Latest returns the place where each event leaves its details.
func (a *Arrival) Latest() *Arrival { return a }

// Source is a connection that is read for events.
type Source interface {
	// Poll returns the next event that is buffered.
	Poll() (Event, error)
	// Fill waits for more. Call it only after Poll has returned NeedMore.
	Fill() error
	Latest() *Arrival
}

func next(source Source) (Event, error) {
	for {
		if event, err := source.Poll(); event != NeedMore || err != nil {
			return event, err
		}
		if err := source.Fill(); err != nil {
			return NeedMore, err
		}
	}
}
