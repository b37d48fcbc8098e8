package fuzz

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/node"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

func openWireFrame(t codec.Type, command codec.Command) []byte {
	return new(codec.Codec).Append(nil, codec.Header{Type: t, ResponseRequired: true}, command)
}

// openWireScript is a conversation after the login of the connection "c".
func openWireScript() [][]byte {
	id := codec.ID{Connection: []byte("c"), Session: 1, Value: 1}
	queue := codec.Destination{Type: codec.TypeTempQueue, Name: []byte("c:1")}
	transaction := codec.TransactionID{Type: codec.TypeLocalTransactionID, Value: 1, Connection: id}
	message := codec.Message{
		ID: codec.MessageID{Producer: id, Sequence: 1}, Destination: queue, ReplyTo: queue, Group: []byte("g"), Content: []byte("\x00\x00\x00\x01x"),
		Properties: codec.Map(nil).With([]byte("n"), codec.Long(1)).With([]byte("l"), codec.Value{Tag: codec.TagList}),
	}
	transacted := message
	transacted.Transaction = transaction
	return [][]byte{
		openWireFrame(codec.TypeDestinationInfo, &codec.DestinationInfo{Destination: queue}),
		openWireFrame(codec.TypeProducerInfo, &codec.ProducerInfo{Producer: id, Window: 1}),
		openWireFrame(codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: id, Destination: queue, Selector: []byte("n = 1")}),
		openWireFrame(codec.TypeTextMessage, &message),
		openWireFrame(codec.TypeMessagePull, &codec.MessagePull{Consumer: id, Timeout: -1}),
		openWireFrame(codec.TypeTransactionInfo, &codec.TransactionInfo{Transaction: transaction}),
		openWireFrame(codec.TypeBytesMessage, &transacted),
		openWireFrame(codec.TypeMessageAck, &codec.MessageAck{Consumer: id, Transaction: transaction, Type: codec.AckStandard, Last: message.ID}),
		openWireFrame(codec.TypeTransactionInfo, &codec.TransactionInfo{Transaction: transaction, Step: codec.Commit}),
		openWireFrame(codec.TypeRemoveInfo, &codec.RemoveInfo{Type: codec.TypeSessionID, Object: id}),
	}
}

// FuzzOpenWireCommand checks that what decodes encodes to bytes that decode and encode the same.
func FuzzOpenWireCommand(f *testing.F) {
	for _, frame := range openWireScript() {
		f.Add(frame[codec.PrefixSize:])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var c codec.Codec
		h, fields, err := codec.Split(append(make([]byte, codec.PrefixSize), data...))
		command, again := codec.New(h.Type), codec.New(h.Type)
		if err != nil || command == nil || c.Decode(fields, command) != nil {
			return
		}
		encoded := c.AppendFields(nil, command)
		if err := c.Decode(encoded, again); err != nil || !bytes.Equal(c.AppendFields(nil, again), encoded) {
			t.Fatalf("%+v came back as %+v, %v", command, again, err)
		}
	})
}

// FuzzOpenWireValues checks primitive maps and modified UTF-8.
func FuzzOpenWireValues(f *testing.F) {
	f.Add([]byte("é\x00🐇\xed\xa0\xbd"))
	f.Add([]byte(codec.Map(nil).With([]byte("l"), codec.Value{Tag: codec.TagList, Data: codec.AppendItem(nil, codec.Long(1))})))
	f.Fuzz(func(t *testing.T, data []byte) {
		modified := codec.ToModified(data)
		if !codec.ValidText(modified) || utf8.Valid(data) && !bytes.Equal(codec.ToUTF8(modified), data) {
			t.Fatalf("%q became %q", data, modified)
		}
		var copied codec.Map
		for name, value := range codec.Map(data).All() {
			copied = copied.With(name, value)
		}
		if err := copied.Validate(); err != nil {
			t.Fatalf("the entries of %x make the map %x: %v", data, copied, err)
		}
	})
}

// FuzzOpenWireConnection checks that no bytes after a login make the broker panic, or keep a connection that has ended.
func FuzzOpenWireConnection(f *testing.F) {
	f.Add(bytes.Join(openWireScript(), nil))
	var panicked atomic.Pointer[any]
	settings := config.Default()
	settings.DataDir, settings.FreePorts, settings.Loops, settings.NoSync = f.TempDir(), true, 1, true
	n, err := node.Start(node.Options{Config: settings, Logger: slog.New(slog.DiscardHandler), OnPanic: func(cause any) { panicked.Store(&cause) }})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = n.Stop() })
	login := append(openWireFrame(codec.TypeWireFormatInfo, &codec.WireFormatInfo{Version: codec.Version}),
		openWireFrame(codec.TypeConnectionInfo, &codec.ConnectionInfo{Connection: codec.ID{Connection: []byte("c")}, ClientID: []byte("c"), Reconnect: true})...)

	f.Fuzz(func(t *testing.T, data []byte) {
		socket, err := net.DialTCP("tcp", nil, n.Addr("openwire").(*net.TCPAddr))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = socket.Close() }()
		// The broker may hang up at any point, so only a timeout is a fault.
		_ = socket.SetLinger(0)
		_ = socket.SetDeadline(time.Now().Add(time.Minute))
		_, _ = socket.Write(append(bytes.Clone(login), data...))
		_ = socket.CloseWrite()
		_, err = io.Copy(io.Discard, socket)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the broker kept the connection open")
		}
		if cause := panicked.Swap(nil); cause != nil {
			t.Fatalf("the broker panicked: %v", *cause)
		}
	})
}
