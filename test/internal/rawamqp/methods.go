package rawamqp

import "fmt"

// ID is a class id in the high half and a method id in the low half. The zero
// ID stands in a close that blames no method.
type ID uint32

func (id ID) String() string { return fmt.Sprintf("%d.%d", id>>16, id&0xFFFF) }

// The methods that tests send or expect.
const (
	ConnectionStart   ID = 10<<16 | 10
	ConnectionStartOk ID = 10<<16 | 11
	ConnectionTune    ID = 10<<16 | 30
	ConnectionTuneOk  ID = 10<<16 | 31
	ConnectionOpen    ID = 10<<16 | 40
	ConnectionOpenOk  ID = 10<<16 | 41
	ConnectionClose   ID = 10<<16 | 50
	ConnectionCloseOk ID = 10<<16 | 51
	ChannelOpen       ID = 20<<16 | 10
	ChannelOpenOk     ID = 20<<16 | 11
	ChannelFlow       ID = 20<<16 | 20
	ChannelFlowOk     ID = 20<<16 | 21
	ChannelClose      ID = 20<<16 | 40
	ChannelCloseOk    ID = 20<<16 | 41
	AccessRequest     ID = 30<<16 | 10
	AccessRequestOk   ID = 30<<16 | 11
	ExchangeDeclare   ID = 40<<16 | 10
	ExchangeDelete    ID = 40<<16 | 20
	QueueDeclare      ID = 50<<16 | 10
	QueueDeclareOk    ID = 50<<16 | 11
	QueueBind         ID = 50<<16 | 20
	QueuePurge        ID = 50<<16 | 30
	QueueDelete       ID = 50<<16 | 40
	QueueUnbind       ID = 50<<16 | 50
	BasicQos          ID = 60<<16 | 10
	BasicQosOk        ID = 60<<16 | 11
	BasicConsume      ID = 60<<16 | 20
	BasicConsumeOk    ID = 60<<16 | 21
	BasicCancel       ID = 60<<16 | 30
	BasicCancelOk     ID = 60<<16 | 31
	BasicPublish      ID = 60<<16 | 40
	BasicReturn       ID = 60<<16 | 50
	BasicDeliver      ID = 60<<16 | 60
	BasicGet          ID = 60<<16 | 70
	BasicGetOk        ID = 60<<16 | 71
	BasicAck          ID = 60<<16 | 80
	BasicReject       ID = 60<<16 | 90
	BasicRecoverAsync ID = 60<<16 | 100
	BasicRecover      ID = 60<<16 | 110
	BasicRecoverOk    ID = 60<<16 | 111
	BasicNack         ID = 60<<16 | 120
	ConfirmSelect     ID = 85<<16 | 10
	ConfirmSelectOk   ID = 85<<16 | 11
)

// Ticket is the unused first argument of many methods.
const Ticket uint16 = 0

// Flags is an octet of packed bit arguments.
type Flags uint8

// Flags, by the method that takes them.
const (
	None      Flags = 0
	Passive   Flags = 1 // queue.declare, exchange.declare
	Exclusive Flags = 4 // queue.declare
	Mandatory Flags = 1 // basic.publish
	Immediate Flags = 2 // basic.publish
	NoAck     Flags = 2 // basic.consume
)

// PlainGuest is the PLAIN response of the default user.
const PlainGuest = "\x00guest\x00guest"

// StartOk encodes connection.start-ok, claiming the given capabilities.
func StartOk(mechanism, response string, capabilities ...string) []byte {
	var claimed [][]byte
	for _, name := range capabilities {
		claimed = append(claimed, Field(name, 't', true))
	}
	properties := Table(Field("capabilities", 'F', Table(claimed...)))
	return Method(0, ConnectionStartOk, properties, mechanism, Long(response), "en_US")
}

// Tuning holds the arguments of connection.tune and connection.tune-ok.
type Tuning struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// TuneOk encodes connection.tune-ok.
func TuneOk(tuning Tuning) []byte { return Method(0, ConnectionTuneOk, tuning) }

// OpenVhost encodes connection.open.
func OpenVhost(vhost string) []byte { return Method(0, ConnectionOpen, vhost, "", None) }

// CloseConnection encodes an orderly connection.close.
func CloseConnection() []byte { return Method(0, ConnectionClose, uint16(200), "", ID(0)) }

// OpenChannel encodes channel.open.
func OpenChannel(channel uint16) []byte { return Method(channel, ChannelOpen, "") }

// CloseChannel encodes an orderly channel.close.
func CloseChannel(channel uint16) []byte {
	return Method(channel, ChannelClose, uint16(200), "", ID(0))
}

// Declare encodes queue.declare with these argument fields.
func Declare(channel uint16, queue string, flags Flags, args ...[]byte) []byte {
	return Method(channel, QueueDeclare, Ticket, queue, flags, Table(args...))
}

// Qos encodes a basic.qos that sets no limit: a request with no effect.
func Qos(channel uint16) []byte { return Method(channel, BasicQos, uint32(0), uint16(0), None) }

// Consume encodes basic.consume.
func Consume(channel uint16, queue, tag string, flags Flags) []byte {
	return Method(channel, BasicConsume, Ticket, queue, tag, flags, Table())
}

// Get encodes a basic.get that needs no ack.
func Get(channel uint16, queue string) []byte { return Method(channel, BasicGet, Ticket, queue, true) }

// Publish encodes basic.publish without its content.
func Publish(channel uint16, exchange, key string, flags Flags) []byte {
	return Method(channel, BasicPublish, Ticket, exchange, key, flags)
}

// Content encodes a header without properties and a body that fits one frame.
func Content(channel uint16, body string) []byte {
	return Encode(Header(channel, uint64(len(body)), NoProperties), Body(channel, body))
}

// Message encodes a whole publish to a queue through the default exchange.
func Message(channel uint16, queue, body string) []byte {
	return Encode(Publish(channel, "", queue, None), Content(channel, body))
}
