package load

import "github.com/leveretmq/leveret/bench/internal/client"

// link is one connection of a flow, in any protocol.
type link interface {
	client.Source
	Write(frames []byte) error
	// BeginClose leads to the event Closed.
	BeginClose() error
}

// encoder writes a message in two parts, so that a body can be replaced in place.
type encoder interface {
	appendHead(dst []byte, s Spec, to route) []byte
	// appendBody also returns where in frames the body starts.
	appendBody(dst, body []byte) (frames []byte, start int)
}

// publishLink is a publisher's link.
type publishLink interface {
	link
	encoder
}

// consumeLink is a consumer's link.
type consumeLink interface {
	link
	subscribe() error
	// appendAck settles the latest delivery and, if multiple, those before it.
	appendAck(dst []byte, multiple bool) []byte
	// beginCancel leads to the event Cancelled.
	beginCancel() error
}

// transport says how the flows of a load reach the broker. What it leaves out is plain AMQP.
type transport struct {
	publish func(*round, Spec) (publishLink, error)
	consume func(*round, Spec, *sink) (consumeLink, error)
	polls   bool // consumers ask for each message
}

func (r *round) dialPublisher(s Spec) (publishLink, error) {
	if r.transport.publish != nil {
		return r.transport.publish(r, s)
	}
	return dialAMQPPublisher(r, s)
}

func (r *round) dialConsumer(s Spec, from *sink) (consumeLink, error) {
	if r.transport.consume != nil {
		return r.transport.consume(r, s, from)
	}
	return dialAMQPConsumer(r, s, from)
}
