package codec

// AckType is what a MessageAck says of its messages.
type AckType uint8

// The types of acknowledgement.
const (
	AckDelivered AckType = iota
	AckPoison
	AckStandard
	AckRedelivered
	AckIndividual
	AckUnmatched
	AckExpired
)

// MessageAck speaks of the messages from First to Last, in the order of their dispatch.
type MessageAck struct {
	Destination Destination
	Transaction TransactionID
	Consumer    ID
	Type        AckType
	First, Last MessageID
	Count       int32
	PoisonCause Exception
}

func (m *MessageAck) walk(c *Codec) { c.layout(m) }

func (m *MessageAck) read(r reader) reader {
	r = m.Destination.read(r)
	r = m.Transaction.read(r)
	r = m.Consumer.read(r, TypeConsumerID)
	kind, r := r.uint8()
	m.Type = AckType(kind)
	r = m.First.read(r)
	r = m.Last.read(r)
	m.Count, r = r.int32()
	return m.PoisonCause.read(r)
}

func (m *MessageAck) write(w writer) writer {
	w = m.Destination.write(w)
	w = m.Transaction.write(w)
	w = m.Consumer.write(w, TypeConsumerID).uint8(uint8(m.Type))
	w = m.First.write(w)
	w = m.Last.write(w).int32(m.Count)
	return m.PoisonCause.write(w)
}
