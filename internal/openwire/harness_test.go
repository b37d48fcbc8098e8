package openwire

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/openwire/codec"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netio"
	"github.com/leveretmq/leveret/segment"
)

const (
	patience    = 30 * time.Second
	testMaxBody = 4 << 20
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a broker that listens for OpenWire.
type site struct {
	*broker.Broker
	t       *testing.T
	address string
	stop    func()
	log     *logLines
}

// logLines is a log that a test may read meanwhile.
type logLines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logLines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func startSite(t *testing.T) *site { return startIn(t, t.TempDir()) }

func startIn(t *testing.T, dir string) *site {
	t.Helper()
	sub := func(name string) segment.FS {
		must(t, os.MkdirAll(filepath.Join(dir, name), 0o700))
		return segment.Dir(filepath.Join(dir, name))
	}
	lines := new(logLines)
	log := slog.New(slog.NewTextHandler(lines, nil))
	definitions, err := catalog.Open(catalog.Options{Dir: sub("catalog"), NoSync: true, Logger: log})
	must(t, err)
	b, err := broker.Open(broker.Options{Catalog: definitions, Logger: log, Store: store.Options{
		Dir: sub("messages"), Scratch: segment.Dir(t.TempDir()),
	}})
	must(t, err)
	var running sync.WaitGroup
	running.Go(b.Run)
	engine, err := netio.Start(netio.Options{
		Loops: 2, Logger: log, OnPanic: func(cause any) { t.Errorf("panic: %v", cause) },
	})
	must(t, err)
	server := NewServer(Options{Broker: b, Loops: 2, MaxMessageSize: testMaxBody, Logger: log})
	listener, err := engine.Listen("127.0.0.1:0", nil, server.Accept)
	must(t, err)
	stop := sync.OnceFunc(func() {
		b.Interrupt()
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		_ = engine.Stop(ctx) // its only error says that slow clients were cut off
		server.Close()
		running.Wait()
		must(t, b.Close())
		must(t, definitions.Close())
	})
	t.Cleanup(stop)
	return &site{b, t, listener.Addr().String(), stop, lines}
}

func (s *site) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// peer is a client with one producer.
type peer struct {
	t        *testing.T
	socket   net.Conn
	id       []byte
	commands int32
	sequence int64
	// unread came while it waited for something else.
	unread []codec.Command
}

var peers atomic.Int64

// dial connects and negotiates, and does not log in.
func (s *site) dial(options codec.Map) *peer {
	s.t.Helper()
	socket, err := net.Dial("tcp", s.address)
	must(s.t, err)
	s.t.Cleanup(func() { _ = socket.Close() })
	p := &peer{t: s.t, socket: socket, id: []byte("ID:test-" + strconv.FormatInt(peers.Add(1), 10))}
	p.tell(codec.TypeWireFormatInfo, &codec.WireFormatInfo{Version: codec.Version, Options: options})
	next[*codec.BrokerInfo](p)
	return p
}

func (s *site) connect() *peer { return s.dial(nil).login(codec.ConnectionInfo{}) }

func (p *peer) login(info codec.ConnectionInfo) *peer {
	p.t.Helper()
	info.Connection = codec.ID{Connection: p.id}
	p.must(codec.TypeConnectionInfo, &info)
	p.must(codec.TypeProducerInfo, &codec.ProducerInfo{Producer: p.object(1)})
	return p
}

func (p *peer) object(n int64) codec.ID { return codec.ID{Connection: p.id, Session: 1, Value: n} }

func (p *peer) write(t codec.Type, command codec.Command, respond bool) {
	p.t.Helper()
	p.commands++
	_, err := p.socket.Write(new(codec.Codec).Append(nil, codec.Header{Type: t, ID: p.commands, ResponseRequired: respond}, command))
	must(p.t, err)
}

func (p *peer) tell(t codec.Type, command codec.Command) { p.write(t, command, false) }

// ask returns the exception that a command gets, as its class and text, or nothing.
func (p *peer) ask(t codec.Type, command codec.Command) string {
	p.t.Helper()
	p.write(t, command, true)
	for {
		got, err := p.read()
		must(p.t, err)
		if ok, is := got.(*codec.Response); is && ok.Command == p.commands {
			return ""
		}
		if e, is := got.(*codec.ExceptionResponse); is && e.Command == p.commands {
			return string(e.Exception.Class) + ": " + string(e.Exception.Message)
		}
		p.unread = append(p.unread, got)
	}
}

func (p *peer) must(t codec.Type, command codec.Command) {
	p.t.Helper()
	if exception := p.ask(t, command); exception != "" {
		p.t.Fatal(exception)
	}
}

func (p *peer) refused(want class, t codec.Type, command codec.Command) {
	p.t.Helper()
	if got := p.ask(t, command); !strings.HasPrefix(got, string(want)+":") {
		p.t.Errorf("a command of type %d got %q, want %s", t, got, want)
	}
}

func (p *peer) read() (codec.Command, error) {
	must(p.t, p.socket.SetReadDeadline(time.Now().Add(patience)))
	frame := make([]byte, codec.PrefixSize)
	if _, err := io.ReadFull(p.socket, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, codec.FrameSize(frame)-codec.PrefixSize)...)
	if _, err := io.ReadFull(p.socket, frame[codec.PrefixSize:]); err != nil {
		return nil, err
	}
	h, fields, err := codec.Split(frame)
	must(p.t, err)
	command := codec.New(h.Type)
	return command, new(codec.Codec).Decode(fields, command)
}

// next returns the next command of a type.
func next[T codec.Command](p *peer) T {
	p.t.Helper()
	for i := 0; ; i++ {
		if i == len(p.unread) {
			got, err := p.read()
			must(p.t, err)
			p.unread = append(p.unread, got)
		}
		if found, ok := p.unread[i].(T); ok {
			p.unread = append(p.unread[:i], p.unread[i+1:]...)
			return found
		}
	}
}

func (p *peer) expectEnd() {
	p.t.Helper()
	for {
		_, err := p.read()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			p.t.Fatal("the broker kept the connection open")
		} else if err != nil {
			return
		}
	}
}

func queue(name string) codec.Destination {
	return codec.Destination{Type: codec.TypeQueue, Name: []byte(name)}
}

// message returns the producer's next persistent message.
func (p *peer) message(to codec.Destination, body string) *codec.Message {
	p.sequence++
	return &codec.Message{
		Producer: p.object(1), ID: codec.MessageID{Producer: p.object(1), Sequence: p.sequence},
		Destination: to, Persistent: true, Priority: 4, Content: []byte(body),
	}
}

func (p *peer) send(to codec.Destination, bodies ...string) {
	p.t.Helper()
	for _, body := range bodies {
		p.must(codec.TypeBytesMessage, p.message(to, body))
	}
}

func (p *peer) consume(from codec.Destination, prefetch int32) {
	p.t.Helper()
	p.must(codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: p.object(1), Destination: from, Prefetch: prefetch})
}

func (p *peer) expect(bodies ...string) (got []*codec.Message) {
	p.t.Helper()
	for _, body := range bodies {
		m := &next[*codec.MessageDispatch](p).Message
		got = append(got, m)
		if string(m.Content) != body {
			p.t.Fatalf("got the message %q, want %q", m.Content, body)
		}
	}
	return got
}

func (p *peer) ack(kind codec.AckType, first, last *codec.Message, count int32) *codec.MessageAck {
	ack := &codec.MessageAck{Consumer: p.object(1), Type: kind, Last: last.ID, Count: count}
	if first != nil {
		ack.First = first.ID
	}
	return ack
}

func (p *peer) step(step uint8) *codec.TransactionInfo {
	return &codec.TransactionInfo{
		Step: step, Transaction: codec.TransactionID{Type: codec.TypeLocalTransactionID, Value: 1, Connection: codec.ID{Connection: p.id}},
	}
}

func (s *site) expectCounts(name string, ready, unacked int) {
	s.t.Helper()
	info := s.Queue("/", name).Info()
	if info.Ready != ready || info.Unacked != unacked || int(info.Enqueued-info.Dequeued) != ready+unacked {
		s.t.Errorf("%s has %d ready and %d unacknowledged of %d less %d, want %d and %d",
			name, info.Ready, info.Unacked, info.Enqueued, info.Dequeued, ready, unacked)
	}
}
