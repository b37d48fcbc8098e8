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
