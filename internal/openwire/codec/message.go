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
	Properties          Map
	// Advisory is the only data structure that a message may carry here. It is null if its Destination is.
	Advisory     DestinationInfo
	Compressed   bool
	Redeliveries int32
	FirstOfGroup bool
}

func (m *Message) walk(c *Codec) {
	var unusedTransaction TransactionID
	var unusedConsumer ID
	c.id(&m.Producer, TypeProducerID)
	c.destination(&m.Destination)
	c.transactionID(&m.Transaction)
	c.destination(&m.OriginalDestination)
	c.messageID(&m.ID)
	c.transactionID(&unusedTransaction)
	c.text(&m.Group)
	c.int32(&m.GroupSequence)
	c.text(&m.CorrelationID)
	c.bool(&m.Persistent)
	c.int64(&m.Expiration)
	c.uint8(&m.Priority)
	c.destination(&m.ReplyTo)
	c.int64(&m.Timestamp)
	c.text(&m.JMSType)
	c.bytes(&m.Content)
	c.bytes((*[]byte)(&m.Properties))
	if c.object(m.Advisory.Destination.Type != 0, TypeDestinationInfo) {
		c.skip(nestedHeaderSize)
		m.Advisory.walk(c)
	} else {
		m.Advisory = DestinationInfo{}
	}
	c.id(&unusedConsumer, TypeConsumerID)
	c.bool(&m.Compressed)
	c.int32(&m.Redeliveries)
	c.skipArray(TypeBrokerID)
	c.skip(8)    // when it arrived
	c.skipText() // a user id, which nothing has checked
	c.skip(2)    // bridged, droppable
	c.skipArray(TypeBrokerID)
	c.skip(8 + 8) // when it entered and left a broker
	c.bool(&m.FirstOfGroup)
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

func (m *MessageDispatch) walk(c *Codec) {
	c.id(&m.Consumer, TypeConsumerID)
	c.destination(&m.Destination)
	switch {
	case !c.anyObject(m.Type != 0, &m.Type):
		m.Type = 0
	case m.Type.IsMessage():
		c.skip(nestedHeaderSize)
		m.Message.walk(c)
	default:
		c.fail()
	}
	c.int32(&m.Redeliveries)
}
