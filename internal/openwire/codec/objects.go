package codec

// ID names a connection, a session, a consumer, a producer or a broker. It is null if Connection is.
type ID struct {
	Connection     []byte
	Session, Value int64
}

func (id *ID) read(r reader, t Type) reader {
	if r.null() {
		*id = ID{}
		return r[1:]
	}
	id.Connection, r = r.objectOf(t).text()
	switch t {
	case TypeConnectionID, TypeBrokerID:
	case TypeSessionID:
		id.Session, r = r.int64()
	case TypeConsumerID:
		id.Session, r = r.int64()
		id.Value, r = r.int64()
	case TypeProducerID:
		id.Value, r = r.int64()
		id.Session, r = r.int64()
	default:
		return nil
	}
	return r
}

func (id *ID) write(w writer, t Type) writer {
	if id.Connection == nil {
		return w.null()
	}
	return id.writeObject(w, t)
}

func (id *ID) writeObject(w writer, t Type) writer {
	w = w.object(t).text(id.Connection)
	switch t {
	case TypeSessionID:
		return w.int64(id.Session)
	case TypeConsumerID:
		return w.int64(id.Session).int64(id.Value)
	case TypeProducerID:
		return w.int64(id.Value).int64(id.Session)
	}
	return w
}

// Destination is a queue or a topic. It is null if Type is zero.
type Destination struct {
	Type Type
	Name []byte
}

// Temporary reports whether the destination ends with its connection.
func (d Destination) Temporary() bool { return d.Type == TypeTempQueue || d.Type == TypeTempTopic }

// IsTopic reports whether every subscriber gets each message.
func (d Destination) IsTopic() bool { return d.Type == TypeTopic || d.Type == TypeTempTopic }

func (d *Destination) read(r reader) reader {
	if r.null() {
		*d = Destination{}
		return r[1:]
	}
	d.Type, r = r.object()
	if d.Type < TypeQueue || d.Type > TypeTempTopic {
		return nil
	}
	d.Name, r = r.text()
	return r
}

func (d *Destination) write(w writer) writer {
	if d.Type == 0 {
		return w.null()
	}
	return w.object(d.Type).text(d.Name)
}

// MessageID names a message by its producer and its number there. It is null if Producer is.
type MessageID struct {
	// Text, if there is one, is what a program sees as JMSMessageID.
	Text           []byte
	Producer       ID
	Sequence       int64
	BrokerSequence int64
}

func (id *MessageID) read(r reader) reader {
	if r.null() {
		*id = MessageID{}
		return r[1:]
	}
	id.Text, r = r.objectOf(TypeMessageID).text()
	id.Sequence, r = id.Producer.read(r, TypeProducerID).int64()
	id.BrokerSequence, r = r.int64()
	return r
}

func (id *MessageID) write(w writer) writer {
	if id.Producer.Connection == nil {
		return w.null()
	}
	w = w.object(TypeMessageID).text(id.Text)
	return id.Producer.writeObject(w, TypeProducerID).int64(id.Sequence).int64(id.BrokerSequence)
}

// TransactionID names a transaction. It is null if Type is zero. Of an XA id only the type is kept.
type TransactionID struct {
	Type       Type
	Value      int64
	Connection ID
}

func (id *TransactionID) read(r reader) reader {
	if r.null() {
		*id = TransactionID{}
		return r[1:]
	}
	id.Type, r = r.object()
	switch id.Type {
	case TypeLocalTransactionID:
		id.Value, r = r.int64()
		return id.Connection.read(r, TypeConnectionID)
	case TypeXATransactionID:
		_, r = r.skip(4).bytes() // the format and the global id
		_, r = r.bytes()         // the branch
		return r
	}
	return nil
}

func (id *TransactionID) write(w writer) writer {
	switch id.Type {
	case TypeLocalTransactionID:
		return id.Connection.write(w.object(id.Type).int64(id.Value), TypeConnectionID)
	case TypeXATransactionID:
		return w.object(id.Type).zeros(4).null().null()
	}
	return w.null()
}

// Exception is a Java exception. It is null if Class is.
type Exception struct{ Class, Message []byte }

func (e *Exception) read(r reader) reader {
	if r.null() {
		*e = Exception{}
		return r[1:]
	}
	e.Class, r = r.skip(1).text()
	e.Message, r = r.text()
	return r
}

func (e *Exception) write(w writer) writer {
	if e.Class == nil {
		return w.null()
	}
	return w.bool(true).text(e.Class).text(e.Message)
}
