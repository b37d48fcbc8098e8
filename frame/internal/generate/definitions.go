package main

// A class is a group of methods, and becomes one file.
type class struct {
	id      uint16
	name    string
	methods []method
}

// A method lists its fields in wire order, each as Name:type. A field named _
// is reserved: Decode skips it and Append writes its zero value.
type method struct {
	id     uint16
	name   string
	fields string
}

// A fieldType says how one type is declared, read and written. In read and
// write, $ stands for the field.
type fieldType struct{ goType, read, write, zero string }

// fieldTypes holds every type. Neighbouring bits share an octet, so the
// generator reads and writes those itself.
var fieldTypes = map[string]fieldType{
	"bit":      {goType: "bool"},
	"octet":    {"uint8", "r.octet()", "append(dst, $)", "0"},
	"short":    {"uint16", "r.short()", "binary.BigEndian.AppendUint16(dst, $)", "0, 0"},
	"long":     {"uint32", "r.long()", "binary.BigEndian.AppendUint32(dst, $)", "0, 0, 0, 0"},
	"longlong": {"uint64", "r.longlong()", "binary.BigEndian.AppendUint64(dst, $)", ""},
	"shortstr": {"string", "string(r.shortstr())", "appendShortstr(dst, $)", "0"},
	"longstr":  {"string", "string(r.longstr())", "appendLongstr(dst, $)", "0, 0, 0, 0"},
	"table":    {"Table", "r.table()", "appendLongstr(dst, $)", ""},
	"code":     {"ReplyCode", "ReplyCode(r.short())", "binary.BigEndian.AppendUint16(dst, uint16($))", ""},
	"method":   {"MethodID", "MethodID(r.long())", "binary.BigEndian.AppendUint32(dst, uint32($))", ""},

	// Short strings of the methods that carry a message, which must not allocate.
	"borrowed": {"[]byte", "r.shortstr()", "appendShortstr(dst, $)", ""},
	"reused":   {"string", "reuse($, r.shortstr())", "appendShortstr(dst, $)", ""},
}

const (
	closeFields        = "ReplyCode:code ReplyText:shortstr FailedMethod:method"
	tuneFields         = "ChannelMax:short FrameMax:long Heartbeat:short"
	exchangeBindFields = "_:short Destination:shortstr Source:shortstr RoutingKey:shortstr NoWait:bit Arguments:table"
)

var classes = []class{
	{10, "connection", []method{
		{10, "start", "VersionMajor:octet VersionMinor:octet ServerProperties:table Mechanisms:longstr Locales:longstr"},
		{11, "start-ok", "ClientProperties:table Mechanism:shortstr Response:longstr Locale:shortstr"},
		{20, "secure", "Challenge:longstr"},
		{21, "secure-ok", "Response:longstr"},
		{30, "tune", tuneFields},
		{31, "tune-ok", tuneFields},
		{40, "open", "VirtualHost:shortstr _:shortstr _:bit"},
		{41, "open-ok", "_:shortstr"},
		{50, "close", closeFields},
		{51, "close-ok", ""},
		{60, "blocked", "Reason:shortstr"},
		{61, "unblocked", ""},
		{70, "update-secret", "NewSecret:longstr Reason:shortstr"},
		{71, "update-secret-ok", ""},
	}},
	{20, "channel", []method{
		{10, "open", "_:shortstr"},
		{11, "open-ok", "_:longstr"},
		{20, "flow", "Active:bit"},
		{21, "flow-ok", "Active:bit"},
		{40, "close", closeFields},
		{41, "close-ok", ""},
	}},
	{30, "access", []method{
		{10, "request", "Realm:shortstr Exclusive:bit Passive:bit Active:bit Write:bit Read:bit"},
		{11, "request-ok", "Ticket:short"},
	}},
	{40, "exchange", []method{
		{10, "declare", "_:short Exchange:shortstr Type:shortstr Passive:bit Durable:bit AutoDelete:bit Internal:bit NoWait:bit Arguments:table"},
		{11, "declare-ok", ""},
		{20, "delete", "_:short Exchange:shortstr IfUnused:bit NoWait:bit"},
		{21, "delete-ok", ""},
		{30, "bind", exchangeBindFields},
		{31, "bind-ok", ""},
		{40, "unbind", exchangeBindFields},
		{51, "unbind-ok", ""},
	}},
	{50, "queue", []method{
		{10, "declare", "_:short Queue:shortstr Passive:bit Durable:bit Exclusive:bit AutoDelete:bit NoWait:bit Arguments:table"},
		{11, "declare-ok", "Queue:shortstr MessageCount:long ConsumerCount:long"},
		{20, "bind", "_:short Queue:shortstr Exchange:shortstr RoutingKey:shortstr NoWait:bit Arguments:table"},
		{21, "bind-ok", ""},
		{30, "purge", "_:short Queue:shortstr NoWait:bit"},
		{31, "purge-ok", "MessageCount:long"},
		{40, "delete", "_:short Queue:shortstr IfUnused:bit IfEmpty:bit NoWait:bit"},
		{41, "delete-ok", "MessageCount:long"},
		{50, "unbind", "_:short Queue:shortstr Exchange:shortstr RoutingKey:shortstr Arguments:table"},
		{51, "unbind-ok", ""},
	}},
	{60, "basic", []method{
		{10, "qos", "PrefetchSize:long PrefetchCount:short Global:bit"},
		{11, "qos-ok", ""},
		{20, "consume", "_:short Queue:shortstr ConsumerTag:shortstr NoLocal:bit NoAck:bit Exclusive:bit NoWait:bit Arguments:table"},
		{21, "consume-ok", "ConsumerTag:shortstr"},
		{30, "cancel", "ConsumerTag:shortstr NoWait:bit"},
		{31, "cancel-ok", "ConsumerTag:shortstr"},
		{40, "publish", "_:short Exchange:borrowed RoutingKey:borrowed Mandatory:bit Immediate:bit"},
		{50, "return", "ReplyCode:code ReplyText:reused Exchange:borrowed RoutingKey:borrowed"},
		{60, "deliver", "ConsumerTag:reused DeliveryTag:longlong Redelivered:bit Exchange:borrowed RoutingKey:borrowed"},
		{70, "get", "_:short Queue:shortstr NoAck:bit"},
		{71, "get-ok", "DeliveryTag:longlong Redelivered:bit Exchange:borrowed RoutingKey:borrowed MessageCount:long"},
		{72, "get-empty", "_:shortstr"},
		{80, "ack", "DeliveryTag:longlong Multiple:bit"},
		{90, "reject", "DeliveryTag:longlong Requeue:bit"},
		{100, "recover-async", "Requeue:bit"},
		{110, "recover", "Requeue:bit"},
		{111, "recover-ok", ""},
		{120, "nack", "DeliveryTag:longlong Multiple:bit Requeue:bit"},
	}},
	{85, "confirm", []method{
		{10, "select", "NoWait:bit"},
		{11, "select-ok", ""},
	}},
	{90, "tx", []method{
		{10, "select", ""},
		{11, "select-ok", ""},
		{20, "commit", ""},
		{21, "commit-ok", ""},
		{30, "rollback", ""},
		{31, "rollback-ok", ""},
	}},
}
