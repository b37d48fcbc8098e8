package codec

// Message is a JMS message of any type. Its Header says which.
type Message struct {
	Producer            ID
	Destination         Destination
	Transaction         TransactionID
	OriginalDestination Destination
	ID                  MessageID
	Group               []byte
	GroupSequence       int32
	CorrelationID       []byte
	Persistent          bool
	Expiration          int64 // in Unix milliseconds; zero for never
	Priority            uint8
	ReplyTo             Destination
	Timestamp           int64
	JMSType             []byte
	Content             []byte
	// Sized has Content written with its length in front, as a text is, and so spares the caller a copy. Reading never sets it.
	Sized      bool
	Properties Map
	// Advisory is the only data structure that a message may carry here. It is null if its Destination is.
	Advisory     DestinationInfo
	Compressed   bool
	Redeliveries int32
	FirstOfGroup bool
}

func (m *Message) walk(c *Codec) { c.layout(m) }

func (m *Message) read(r reader) reader {
	r = m.Producer.read(r, TypeProducerID)
	r = m.Destination.read(r)
	r = m.Transaction.read(r)
	r = m.OriginalDestination.read(r)
	r = m.ID.read(r)
	r = new(TransactionID).read(r) // the one in which it was first sent
	m.Group, r = r.text()
	m.GroupSequence, r = r.int32()
	m.CorrelationID, r = r.text()
	m.Persistent, r = r.bool()
	m.Expiration, r = r.int64()
	m.Priority, r = r.uint8()
	r = m.ReplyTo.read(r)
	m.Timestamp, r = r.int64()
	m.JMSType, r = r.text()
	m.Content, r = r.bytes()
	m.Sized = false
	m.Properties, r = r.bytes()
	r = m.Advisory.readNested(r)
	r = new(ID).read(r, TypeConsumerID) // the one for which it is meant
	m.Compressed, r = r.bool()
	m.Redeliveries, r = r.int32()
	_, r = r.skipIDs(TypeBrokerID).skip(8).text()   // its path, its arrival, and a user id that nothing has checked
	r = r.skip(2).skipIDs(TypeBrokerID).skip(8 + 8) // bridged, droppable, its cluster, and when it entered and left a broker
	m.FirstOfGroup, r = r.bool()
	return r
}

// unusedSize is that of the fields between Redeliveries and FirstOfGroup, when all are zero or null.
const unusedSize = 1 + 8 + 1 + 2 + 1 + 8 + 8

func (m *Message) write(w writer) writer {
	w = m.Producer.write(w, TypeProducerID)
	w = m.Destination.write(w)
	w = m.Transaction.write(w)
	w = m.OriginalDestination.write(w)
	w = m.ID.write(w).null()
	w = w.text(m.Group).int32(m.GroupSequence).text(m.CorrelationID).bool(m.Persistent).int64(m.Expiration).uint8(m.Priority)
	w = m.ReplyTo.write(w).int64(m.Timestamp).text(m.JMSType)
	if m.Sized {
		w = w.sizedBytes(m.Content)
	} else {
		w = w.bytes(m.Content)
	}
	w = m.Advisory.writeNested(w.bytes(m.Properties)).null()
	return w.bool(m.Compressed).int32(m.Redeliveries).zeros(unusedSize).bool(m.FirstOfGroup)
}

func (m *DestinationInfo) readNested(r reader) reader {
	if r.null() {
		*m = DestinationInfo{}
		return r[1:]
	}
	c := Codec{in: r.objectOf(TypeDestinationInfo).skip(nestedHeaderSize)}
	m.walk(&c)
	return c.in
}

func (m *DestinationInfo) writeNested(w writer) writer {
	if m.Destination.Type == 0 {
		return w.null()
	}
	c := Codec{out: w.object(TypeDestinationInfo).zeros(nestedHeaderSize), writing: true}
	m.walk(&c)
	return c.out
}

// nestedHeaderSize is that of the command id and the response flag, which a command has even inside another.
const nestedHeaderSize = 5

// WindowSize returns how much of its producer's window the client counts for the message.
func (m *Message) WindowSize() int { return 1024 + len(m.Content) + len(m.Properties) }

// MessageDispatch delivers a message. Without one, it ends a browse or a pull.
type MessageDispatch struct {
	Consumer    ID
	Destination Destination
	// Type is that of Message, or zero for none.
	Type         Type
	Message      Message
	Redeliveries int32
}

func (m *MessageDispatch) walk(c *Codec) { c.layout(m) }

func (m *MessageDispatch) read(r reader) reader {
	r = m.Consumer.read(r, TypeConsumerID)
	r = m.Destination.read(r)
	if r.null() {
		m.Type, r = 0, r[1:]
	} else {
		m.Type, r = r.object()
		if m.Type.IsMessage() {
			r = m.Message.read(r.skip(nestedHeaderSize))
		} else {
			return nil
		}
	}
	m.Redeliveries, r = r.int32()
	return r
}

func (m *MessageDispatch) write(w writer) writer {
	w = m.Consumer.write(w, TypeConsumerID)
	w = m.Destination.write(w)
	if m.Type == 0 {
		w = w.null()
	} else {
		w = m.Message.write(w.object(m.Type).zeros(nestedHeaderSize))
	}
	return w.int32(m.Redeliveries)
}
