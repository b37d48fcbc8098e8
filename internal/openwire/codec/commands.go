package codec

const magic = "ActiveMQ"

// WireFormatInfo is what each side sends first.
type WireFormatInfo struct {
	Version int32
	Options Map
}

func (m *WireFormatInfo) walk(c *Codec) {
	if c.writing {
		c.out = append(c.out, magic...)
	} else if got, rest := c.in.take(len(magic)); string(got) == magic {
		c.in = rest
	} else {
		c.in = nil
	}
	c.int32(&m.Version)
	c.bytes((*[]byte)(&m.Options))
}

// Empty is a command without fields: KeepAliveInfo, ShutdownInfo or FlushCommand.
type Empty struct{}

func (*Empty) walk(*Codec) {}

// BrokerInfo introduces the broker.
type BrokerInfo struct {
	Broker ID
	Name   []byte
}

func (m *BrokerInfo) walk(c *Codec) {
	c.id(&m.Broker, TypeBrokerID)
	c.skipText() // its URL
	c.null()     // its peers
	c.text(&m.Name)
	c.skip(5 + 8) // its roles in a network, and a connection number
	c.skipText()  // where to upload blobs
	c.skipText()  // network properties
}

// ConnectionInfo logs in.
type ConnectionInfo struct {
	Connection               ID
	ClientID, Password, User []byte
	// FaultTolerant says that the client uses failover, and Reconnect that it has just done so.
	FaultTolerant, Reconnect bool
}

func (m *ConnectionInfo) walk(c *Codec) {
	c.id(&m.Connection, TypeConnectionID)
	c.text(&m.ClientID)
	c.text(&m.Password)
	c.text(&m.User)
	c.skipIDs(TypeBrokerID)
	c.skip(3) // master connector, manageable, client master
	c.bool(&m.FaultTolerant)
	c.bool(&m.Reconnect)
	c.skipText() // the client's address
}

// SessionInfo opens a session.
type SessionInfo struct{ Session ID }

func (m *SessionInfo) walk(c *Codec) { c.id(&m.Session, TypeSessionID) }

// ConsumerInfo starts a consumer or a browser.
type ConsumerInfo struct {
	Consumer               ID
	Browser                bool
	Destination            Destination
	Prefetch               int32
	Selector, Subscription []byte
	NoLocal, Exclusive     bool
	Priority               uint8 // a Java byte
}

func (m *ConsumerInfo) walk(c *Codec) {
	c.id(&m.Consumer, TypeConsumerID)
	c.bool(&m.Browser)
	c.layout(&m.Destination)
	c.int32(&m.Prefetch)
	c.skip(4 + 1) // pending limit, asynchronous dispatch
	c.text(&m.Selector)
	c.skipText() // the client id, which ConnectionInfo has given
	c.text(&m.Subscription)
	c.bool(&m.NoLocal)
	c.bool(&m.Exclusive)
	c.skip(1) // retroactive
	c.uint8(&m.Priority)
	c.skipIDs(TypeBrokerID)
	c.null()  // a further predicate
	c.skip(3) // network subscription, optimized acknowledge, no range acks
	c.skipIDs(TypeConsumerID)
}

// ProducerInfo starts a producer.
type ProducerInfo struct {
	Producer    ID
	Destination Destination
	// Window, if above zero, asks for a ProducerAck for each message that wants no Response.
	Window int32
}

func (m *ProducerInfo) walk(c *Codec) {
	c.id(&m.Producer, TypeProducerID)
	c.layout(&m.Destination)
	c.skipIDs(TypeBrokerID)
	c.skip(1) // asynchronous dispatch
	c.int32(&m.Window)
}

// The steps of a local transaction. The other numbers are XA's.
const (
	Begin    = 0
	Commit   = 2
	Rollback = 4
)

// TransactionInfo is a step of a transaction.
type TransactionInfo struct {
	Connection  ID
	Transaction TransactionID
	Step        uint8
}

func (m *TransactionInfo) walk(c *Codec) {
	c.id(&m.Connection, TypeConnectionID)
	c.layout(&m.Transaction)
	c.uint8(&m.Step)
}

// DestinationInfo adds or removes a destination.
type DestinationInfo struct {
	Connection  ID
	Destination Destination
	Remove      bool
}

func (m *DestinationInfo) walk(c *Codec) {
	c.id(&m.Connection, TypeConnectionID)
	c.layout(&m.Destination)
	c.bool(&m.Remove)
	c.skip(8) // a timeout
	c.skipIDs(TypeBrokerID)
}

// RemoveSubscriptionInfo ends a durable subscription.
type RemoveSubscriptionInfo struct {
	Connection   ID
	Subscription []byte
}

func (m *RemoveSubscriptionInfo) walk(c *Codec) {
	c.id(&m.Connection, TypeConnectionID)
	c.text(&m.Subscription)
	c.skipText() // the client id, which ConnectionInfo has given
}

// LastDeliveredUnknown says that the program may have read any message dispatched to it.
const LastDeliveredUnknown = -2

// RemoveInfo closes a connection, a session, a consumer or a producer.
type RemoveInfo struct {
	Type   Type
	Object ID
	// LastDelivered is the BrokerSequence of the last message that the program read.
	LastDelivered int64
}

func (m *RemoveInfo) walk(c *Codec) {
	if c.writing {
		c.out = m.Object.writeObject(c.out, m.Type)
	} else {
		m.Type, _ = c.in.object()
		if m.Type != 0 {
			c.in = m.Object.read(c.in, m.Type)
		} else {
			c.in = nil
		}
	}
	c.int64(&m.LastDelivered)
}

// ConnectionError reports the failure of a command that wants no Response.
type ConnectionError struct {
	Exception  Exception
	Connection ID
}

func (m *ConnectionError) walk(c *Codec) {
	c.layout(&m.Exception)
	c.id(&m.Connection, TypeConnectionID)
}

// ConsumerControl changes a consumer's prefetch or, from the broker, closes it.
type ConsumerControl struct {
	Destination Destination
	Close       bool
	Consumer    ID
	Prefetch    int32
}

func (m *ConsumerControl) walk(c *Codec) {
	c.layout(&m.Destination)
	c.bool(&m.Close)
	c.id(&m.Consumer, TypeConsumerID)
	c.int32(&m.Prefetch)
	c.skip(3) // flush, start, stop
}

// ProducerAck gives back room in a producer's window.
type ProducerAck struct {
	Producer ID
	Size     int32
}

func (m *ProducerAck) walk(c *Codec) {
	c.id(&m.Producer, TypeProducerID)
	c.int32(&m.Size)
}

// MessagePull asks for one message for a consumer without prefetch.
type MessagePull struct {
	Consumer    ID
	Destination Destination
	// Timeout is in milliseconds. Zero waits for ever, and a negative one not at all.
	Timeout int64
}

func (m *MessagePull) walk(c *Codec) {
	c.id(&m.Consumer, TypeConsumerID)
	c.layout(&m.Destination)
	c.int64(&m.Timeout)
	c.skipText() // a correlation id
	var unused MessageID
	c.layout(&unused)
}

// Response says that the command with an ID has succeeded.
type Response struct{ Command int32 }

func (m *Response) walk(c *Codec) { c.int32(&m.Command) }

// ExceptionResponse says that the command with an ID has failed.
type ExceptionResponse struct {
	Command   int32
	Exception Exception
}

func (m *ExceptionResponse) walk(c *Codec) {
	c.int32(&m.Command)
	c.layout(&m.Exception)
}

// New returns an empty command of a type, or nil if this package has no layout for it.
func New(t Type) Command {
	if t.IsMessage() {
		return new(Message)
	}
	if build := commands[t]; build != nil {
		return build()
	}
	return nil
}

var commands = map[Type]func() Command{
	TypeWireFormatInfo:         func() Command { return new(WireFormatInfo) },
	TypeBrokerInfo:             func() Command { return new(BrokerInfo) },
	TypeConnectionInfo:         func() Command { return new(ConnectionInfo) },
	TypeSessionInfo:            func() Command { return new(SessionInfo) },
	TypeConsumerInfo:           func() Command { return new(ConsumerInfo) },
	TypeProducerInfo:           func() Command { return new(ProducerInfo) },
	TypeTransactionInfo:        func() Command { return new(TransactionInfo) },
	TypeDestinationInfo:        func() Command { return new(DestinationInfo) },
	TypeRemoveSubscriptionInfo: func() Command { return new(RemoveSubscriptionInfo) },
	TypeKeepAliveInfo:          func() Command { return new(Empty) },
	TypeShutdownInfo:           func() Command { return new(Empty) },
	TypeRemoveInfo:             func() Command { return new(RemoveInfo) },
	TypeFlushCommand:           func() Command { return new(Empty) },
	TypeConnectionError:        func() Command { return new(ConnectionError) },
	TypeConsumerControl:        func() Command { return new(ConsumerControl) },
	TypeProducerAck:            func() Command { return new(ProducerAck) },
	TypeMessagePull:            func() Command { return new(MessagePull) },
	TypeMessageDispatch:        func() Command { return new(MessageDispatch) },
	TypeMessageAck:             func() Command { return new(MessageAck) },
	TypeResponse:               func() Command { return new(Response) },
	TypeExceptionResponse:      func() Command { return new(ExceptionResponse) },
}
