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

func (m *MessageAck) read(r reader, k *Cache) reader {
	r = k.readDestination(r, &m.Destination)
	r = k.readTransaction(r, &m.Transaction)
	r = k.readID(r, &m.Consumer, TypeConsumerID)
	kind, r := r.uint8()
	m.Type = AckType(kind)
	r = m.First.read(r, k)
	r = m.Last.read(r, k)
	m.Count, r = r.int32()
	return m.PoisonCause.read(r)
}

func (m *MessageAck) write(w writer, k *Cache) writer {
	w = k.writeDestination(w, &m.Destination)
	w = k.writeTransaction(w, &m.Transaction)
	w = k.writeID(w, &m.Consumer, TypeConsumerID).uint8(uint8(m.Type))
	w = m.First.write(w, k)
	w = m.Last.write(w, k).int32(m.Count)
	return m.PoisonCause.write(w)
}
