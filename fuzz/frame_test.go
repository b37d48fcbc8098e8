package fuzz

import (
	"bytes"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/frame"
)

type amqpMethod interface {
	Decode(args []byte) error
	Append(dst []byte, channel uint16) []byte
}

var amqpMethods = []amqpMethod{
	new(frame.ConnectionStart), new(frame.ConnectionStartOk), new(frame.ConnectionSecure),
	new(frame.ConnectionSecureOk), new(frame.ConnectionTune), new(frame.ConnectionTuneOk),
	new(frame.ConnectionOpen), new(frame.ConnectionOpenOk), new(frame.ConnectionClose), new(frame.ConnectionCloseOk),
	new(frame.ConnectionBlocked), new(frame.ConnectionUnblocked), new(frame.ConnectionUpdateSecret),
	new(frame.ConnectionUpdateSecretOk),
	new(frame.ChannelOpen), new(frame.ChannelOpenOk), new(frame.ChannelFlow), new(frame.ChannelFlowOk),
	new(frame.ChannelClose), new(frame.ChannelCloseOk),
	new(frame.AccessRequest), new(frame.AccessRequestOk),
	new(frame.ExchangeDeclare), new(frame.ExchangeDeclareOk), new(frame.ExchangeDelete), new(frame.ExchangeDeleteOk),
	new(frame.ExchangeBind), new(frame.ExchangeBindOk), new(frame.ExchangeUnbind), new(frame.ExchangeUnbindOk),
	new(frame.QueueDeclare), new(frame.QueueDeclareOk), new(frame.QueueBind), new(frame.QueueBindOk),
	new(frame.QueuePurge), new(frame.QueuePurgeOk), new(frame.QueueDelete), new(frame.QueueDeleteOk),
	new(frame.QueueUnbind), new(frame.QueueUnbindOk),
	new(frame.BasicQos), new(frame.BasicQosOk), new(frame.BasicConsume), new(frame.BasicConsumeOk),
	new(frame.BasicCancel), new(frame.BasicCancelOk), new(frame.BasicPublish), new(frame.BasicReturn),
	new(frame.BasicDeliver), new(frame.BasicGet), new(frame.BasicGetOk), new(frame.BasicGetEmpty),
	new(frame.BasicAck), new(frame.BasicReject), new(frame.BasicRecoverAsync), new(frame.BasicRecover),
	new(frame.BasicRecoverOk), new(frame.BasicNack),
	new(frame.ConfirmSelect), new(frame.ConfirmSelectOk),
	new(frame.TxSelect), new(frame.TxSelectOk), new(frame.TxCommit), new(frame.TxCommitOk),
	new(frame.TxRollback), new(frame.TxRollbackOk),
}

// amqpMethodTypes maps the id that each method writes to its struct.
var amqpMethodTypes = func() map[frame.MethodID]reflect.Type {
	types := make(map[frame.MethodID]reflect.Type)
	for _, m := range amqpMethods {
		id, _, _ := frame.SplitMethod(methodPayload(m))
		types[id] = reflect.TypeOf(m).Elem()
	}
	return types
}()

func methodPayload(m amqpMethod) []byte {
	f, _, _ := frame.Next(m.Append(nil, 1), 0)
	return f.Payload
}

// fillFields gives every field of a struct a value that is not zero.
func fillFields(pointer any) {
	fields := reflect.ValueOf(pointer).Elem()
	for i := range fields.NumField() {
		switch field := fields.Field(i); field.Kind() {
		case reflect.Bool:
			field.SetBool(true)
		case reflect.String:
			field.SetString(fields.Type().Field(i).Name)
		case reflect.Slice:
			field.SetBytes(frame.AppendField(nil, "field", frame.Long(int64(i))))
		default:
			field.SetUint(uint64(i + 1))
		}
	}
}

func filledMethod(like amqpMethod) amqpMethod {
	m := reflect.New(reflect.TypeOf(like).Elem()).Interface().(amqpMethod)
	fillFields(m)
	return m
}

func TestEveryAMQPMethodIsFuzzed(t *testing.T) {
	for class := range frame.MethodID(128) {
		for index := range frame.MethodID(128) {
			id := class<<16 | index
			named := strings.ContainsAny(id.String(), "abcdefghijklmnopqrstuvwxyz")
			if _, listed := amqpMethodTypes[id]; listed != named {
				t.Errorf("%v: listed is %v", id, listed)
			}
		}
	}
	for _, like := range amqpMethods {
		m := filledMethod(like)
		if got := decodeMethod(methodPayload(m)); !reflect.DeepEqual(got, m) {
			t.Errorf("%#v came back as %#v", m, got)
		}
	}
}

// decodeMethod returns nil if the payload is not a valid method.
func decodeMethod(payload []byte) amqpMethod {
	id, args, err := frame.SplitMethod(payload)
	if err != nil || amqpMethodTypes[id] == nil {
		return nil
	}
	m := reflect.New(amqpMethodTypes[id]).Interface().(amqpMethod)
	if m.Decode(args) != nil {
		return nil
	}
	return m
}

// checkMethod compares values, not bytes, because reserved fields are dropped.
func checkMethod(t *testing.T, payload []byte) {
	m := decodeMethod(payload)
	if m == nil {
		return
	}
	if again := decodeMethod(methodPayload(m)); !reflect.DeepEqual(again, m) {
		t.Fatalf("%#v came back as %#v", m, again)
	}
	if decodeMethod(payload[:len(payload)-1]) != nil || decodeMethod(append(bytes.Clone(payload), 0)) != nil {
		t.Fatalf("%q is also valid with a byte less or more", payload)
	}
}

func checkProperties(t *testing.T, encoded []byte) {
	var fresh, reused frame.Properties
	if fresh.Decode(encoded) != nil {
		return
	}
	if again := fresh.Append(nil); !bytes.Equal(again, encoded) {
		t.Fatalf("%q came back as %q", encoded, again)
	}
	fillFields(&reused)
	if err := reused.Decode(encoded); err != nil || !reflect.DeepEqual(reused, fresh) {
		t.Fatalf("a reused struct reads %+v (%v), a fresh one %+v", reused, err, fresh)
	}
}

func encodedProperties(present frame.PropertyFlags) []byte {
	var p frame.Properties
	fillFields(&p)
	p.Present = present
	return p.Append(nil)
}

func FuzzMethod(f *testing.F) {
	for _, m := range amqpMethods {
		f.Add(methodPayload(m))
		f.Add(methodPayload(filledMethod(m)))
	}
	f.Fuzz(checkMethod)
}

func FuzzProperties(f *testing.F) {
	for _, present := range []frame.PropertyFlags{0, frame.HasDeliveryMode, frame.HasHeaders | frame.HasUserID, math.MaxUint16} {
		f.Add(encodedProperties(present))
	}
	f.Fuzz(checkProperties)
}

func FuzzFrames(f *testing.F) {
	message := filledMethod(new(frame.BasicPublish)).Append(nil, 1)
	message = frame.AppendHeader(message, 1, 12, encodedProperties(math.MaxUint16))
	message = frame.AppendBody(message, 1, []byte("hello, world"), 16)
	f.Add(message, uint32(frame.MinFrameMax))
	f.Add(message, uint32(16))
	f.Add(frame.AppendHeartbeat(filledMethod(new(frame.QueueDeclare)).Append(nil, 2)), uint32(0))
	f.Add([]byte(frame.ProtocolHeader), uint32(frame.MinFrameMax))
	f.Fuzz(func(t *testing.T, stream []byte, frameMax uint32) {
		for {
			got, n, _ := frame.Next(stream, frameMax)
			if n == 0 {
				return
			}
			if n != frame.Size(stream) || n != len(got.Payload)+frame.Overhead || frameMax != 0 && len(got.Payload) > int(frameMax) {
				t.Fatalf("a payload of %d used %d bytes under a limit of %d", len(got.Payload), n, frameMax)
			}
			for _, have := range []int{n / 2, n - 1} {
				if _, used, err := frame.Next(stream[:have], frameMax); used != 0 || err != nil {
					t.Fatalf("%d bytes of %d gave %d, %v", have, n, used, err)
				}
			}
			checkFrame(t, got, stream[:n])
			stream = stream[n:]
		}
	})
}

func checkFrame(t *testing.T, f frame.Frame, wire []byte) {
	switch f.Type {
	case frame.TypeMethod:
		checkMethod(t, f.Payload)
	case frame.TypeHeader:
		_, size, properties, err := frame.DecodeHeader(f.Payload)
		if err != nil {
			return
		}
		checkProperties(t, properties)
		const classAndWeight = 4 // AppendHeader writes fixed values
		again, _, _ := frame.Next(frame.AppendHeader(nil, f.Channel, size, properties), 0)
		if !bytes.Equal(again.Payload[classAndWeight:], f.Payload[classAndWeight:]) {
			t.Fatalf("header %q came back as %q", f.Payload, again.Payload)
		}
	case frame.TypeBody:
		if again := frame.AppendBody(nil, f.Channel, f.Payload, 0); len(f.Payload) > 0 && !bytes.Equal(again, wire) {
			t.Fatalf("body %q came back as %q", wire, again)
		}
	}
}
