package codec

// Type is the byte that says what an object is.
type Type uint8

// The types.
const (
	TypeWireFormatInfo         Type = 1
	TypeBrokerInfo             Type = 2
	TypeConnectionInfo         Type = 3
	TypeSessionInfo            Type = 4
	TypeConsumerInfo           Type = 5
	TypeProducerInfo           Type = 6
	TypeTransactionInfo        Type = 7
	TypeDestinationInfo        Type = 8
	TypeRemoveSubscriptionInfo Type = 9
	TypeKeepAliveInfo          Type = 10
	TypeShutdownInfo           Type = 11
	TypeRemoveInfo             Type = 12
	TypeFlushCommand           Type = 15
	TypeConnectionError        Type = 16
	TypeConsumerControl        Type = 17
	TypeConnectionControl      Type = 18
	TypeProducerAck            Type = 19
	TypeMessagePull            Type = 20
	TypeMessageDispatch        Type = 21
	TypeMessageAck             Type = 22
	TypeMessage                Type = 23
	TypeBytesMessage           Type = 24
	TypeMapMessage             Type = 25
	TypeObjectMessage          Type = 26
	TypeStreamMessage          Type = 27
	TypeTextMessage            Type = 28
	TypeResponse               Type = 30
	TypeExceptionResponse      Type = 31
	TypeQueue                  Type = 100
	TypeTopic                  Type = 101
	TypeTempQueue              Type = 102
	TypeTempTopic              Type = 103
	TypeMessageID              Type = 110
	TypeLocalTransactionID     Type = 111
	TypeXATransactionID        Type = 112
	TypeConnectionID           Type = 120
	TypeSessionID              Type = 121
	TypeConsumerID             Type = 122
	TypeProducerID             Type = 123
	TypeBrokerID               Type = 124
)

// IsMessage reports whether the type is that of a JMS message.
func (t Type) IsMessage() bool { return TypeMessage <= t && t <= TypeTextMessage }

// ID names a connection, a session, a consumer, a producer or a broker. It is null if Connection is.
type ID struct {
	Connection     []byte
	Session, Value int64
}

func (c *Codec) id(id *ID, t Type) {
	if c.object(id.Connection != nil, t) {
		c.idFields(id, t)
	} else {
		*id = ID{}
	}
}

func (c *Codec) idFields(id *ID, t Type) {
	c.text(&id.Connection)
	switch t {
	case TypeConnectionID, TypeBrokerID:
	case TypeSessionID:
		c.int64(&id.Session)
	case TypeConsumerID:
		c.int64(&id.Session)
		c.int64(&id.Value)
	case TypeProducerID:
		c.int64(&id.Value)
		c.int64(&id.Session)
	default:
		c.fail()
	}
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

func (c *Codec) destination(d *Destination) {
	if !c.anyObject(d.Type != 0, &d.Type) {
		*d = Destination{}
	} else if c.text(&d.Name); d.Type < TypeQueue || d.Type > TypeTempTopic {
		c.fail()
	}
}

// MessageID names a message by its producer and its number there. It is null if Producer is.
type MessageID struct {
	// Text, if there is one, is what a program sees as JMSMessageID.
	Text           []byte
	Producer       ID
	Sequence       int64
	BrokerSequence int64
}

func (c *Codec) messageID(id *MessageID) {
	if !c.object(id.Producer.Connection != nil, TypeMessageID) {
		*id = MessageID{}
		return
	}
	c.text(&id.Text)
	c.id(&id.Producer, TypeProducerID)
	c.int64(&id.Sequence)
	c.int64(&id.BrokerSequence)
}

// TransactionID names a transaction. It is null if Type is zero. Of an XA id only the type is kept.
type TransactionID struct {
	Type       Type
	Value      int64
	Connection ID
}

func (c *Codec) transactionID(id *TransactionID) {
	switch {
	case !c.anyObject(id.Type != 0, &id.Type):
		*id = TransactionID{}
	case id.Type == TypeLocalTransactionID:
		c.int64(&id.Value)
		c.id(&id.Connection, TypeConnectionID)
	case id.Type == TypeXATransactionID:
		var global, branch []byte
		c.skip(4) // the format
		c.bytes(&global)
		c.bytes(&branch)
	default:
		c.fail()
	}
}

// Exception is a Java exception. It is null if Class is.
type Exception struct{ Class, Message []byte }

func (c *Codec) exception(e *Exception) {
	if !c.present(e.Class != nil) {
		*e = Exception{}
		return
	}
	c.text(&e.Class)
	c.text(&e.Message)
}
