package openwire

import (
	"bytes"
	"compress/zlib"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

func TestNothingIsDoneBeforeLogin(t *testing.T) {
	s := startSite(t)
	p := s.dial(nil)
	p.refused(security, codec.TypeBytesMessage, p.message(queue("q"), "x"))
	p.expectEnd()

	p = s.dial(nil)
	p.refused(security, codec.TypeConnectionInfo, &codec.ConnectionInfo{Connection: p.object(0), User: []byte("guest"), Password: []byte("no")})
	p.expectEnd()
	if n := len(s.Queues("/")) + len(s.Connections("/")); n > 0 {
		t.Errorf("there are %d queues and connections", n)
	}
}

func TestSenselessBytesEndOnlyTheirConnection(t *testing.T) {
	s := startSite(t)
	bystander := s.connect()
	for _, tc := range []struct {
		peer  *peer
		bytes []byte
	}{
		{s.dial(nil), be.AppendUint32(nil, loginFrameSize+1)},
		{s.connect(), be.AppendUint32(nil, testMaxBody+envelopeRoom+1)},
		{s.connect(), []byte{0xFF, 0xFF, 0xFF, 0xFF}},
		{s.connect(), []byte{0, 0, 0, 0}},
		{s.connect(), []byte{0, 0, 0, 7, byte(codec.TypeTextMessage), 0, 0, 0, 1, 0, 1}},
	} {
		_, err := tc.peer.socket.Write(tc.bytes)
		must(t, err)
		tc.peer.expectEnd()
	}
	bystander.send(queue("q"), "x")
}

func TestStrangerThatReadsNothingIsDropped(t *testing.T) {
	p := startSite(t).dial(nil)
	pings := bytes.Repeat(new(codec.Codec).Append(nil, codec.Header{Type: codec.TypeKeepAliveInfo, ResponseRequired: true}, new(codec.Empty)), 1<<14)
	must(t, p.socket.SetWriteDeadline(time.Now().Add(patience)))
	var err error
	for err == nil {
		_, err = p.socket.Write(pings)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the broker kept the connection open")
	}
}

func TestSilentClientIsDropped(t *testing.T) {
	s := startSite(t)
	s.dial(codec.Map(nil).With([]byte(inactivityOption), codec.Long(1))).expectEnd()
}

func deflate(t *testing.T, prefix, plain []byte) []byte {
	packed := bytes.NewBuffer(prefix)
	w := zlib.NewWriter(packed)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	return packed.Bytes()
}

func TestBadMessagesAreRefused(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	length := func(n int) []byte { return be.AppendUint32(nil, uint32(n)) }
	packedText := func(n int) func(*codec.Message) {
		return func(m *codec.Message) {
			m.Compressed, m.Content = true, deflate(t, nil, append(length(n), bytes.Repeat([]byte("x"), n)...))
		}
	}
	property := func(name string, n int64) func(*codec.Message) {
		return func(m *codec.Message) { m.Properties = m.Properties.With([]byte(name), codec.Long(n)) }
	}
	for _, tc := range []struct {
		want   class
		kind   codec.Type
		change func(*codec.Message)
	}{
		{resourceAllocation, codec.TypeTextMessage, packedText(testMaxBody + 1)},
		{resourceAllocation, codec.TypeBytesMessage, func(m *codec.Message) { m.Compressed, m.Content = true, length(1<<31) }},
		{resourceAllocation, codec.TypeBytesMessage, func(m *codec.Message) { m.Content = make([]byte, testMaxBody+1) }},
		{messageFormat, codec.TypeBytesMessage, func(m *codec.Message) { m.Compressed, m.Content = true, deflate(t, length(9), nil) }},
		{messageFormat, codec.TypeTextMessage, func(m *codec.Message) { m.Compressed = true }},
		{messageFormat, codec.TypeTextMessage, func(m *codec.Message) { m.Content = length(1) }},
		{messageFormat, codec.TypeBytesMessage, func(m *codec.Message) { m.Properties = length(1) }},
		{messageFormat, codec.TypeBytesMessage, func(m *codec.Message) { m.JMSType = []byte{0xFF} }},
		{messageFormat, codec.TypeBytesMessage, property("AMQ_SCHEDULED_DELAY", -1)},
		{jmsException, codec.TypeBytesMessage, property("AMQ_SCHEDULED_REPEAT", 3)},
		{jmsException, codec.TypeBytesMessage, func(m *codec.Message) { m.Transaction.Type = codec.TypeXATransactionID }},
		{security, codec.TypeBytesMessage, func(m *codec.Message) { m.ID.Producer.Connection = []byte("another") }},
		{illegalState, codec.TypeBytesMessage, func(m *codec.Message) { m.ID.Producer.Value = 9 }},
		{invalidDestination, codec.TypeBytesMessage, func(m *codec.Message) { m.Destination = codec.Destination{} }},
		{invalidDestination, codec.TypeBytesMessage, func(m *codec.Message) { m.Destination = queue(strings.Repeat("q", maxName+1)) }},
		{invalidDestination, codec.TypeBytesMessage, func(m *codec.Message) { m.Destination = queue(strings.Repeat("q,", maxParts) + "q") }},
		{invalidDestination, codec.TypeBytesMessage, func(m *codec.Message) { m.Destination = queue("q,a.>") }},
		{invalidDestination, codec.TypeBytesMessage, func(m *codec.Message) { m.Destination = queue(" ") }},
		{invalidDestination, codec.TypeBytesMessage, func(m *codec.Message) { m.Destination = queue("q?a") }},
		{invalidDestination, codec.TypeBytesMessage, func(m *codec.Message) { m.ReplyTo = queue("r, ") }},
		{invalidDestination, codec.TypeBytesMessage, func(m *codec.Message) { m.OriginalDestination = queue("r?a") }},
		{resourceAllocation, codec.TypeBytesMessage, func(m *codec.Message) {
			m.Content = make([]byte, testMaxBody)
			m.Properties = m.Properties.With([]byte("p"), codec.Value{Tag: codec.TagBytes, Data: make([]byte, envelopeRoom/2)})
		}},
	} {
		m := p.message(queue("q"), "body")
		tc.change(m)
		p.refused(tc.want, tc.kind, m)
	}
	m := p.message(queue("q"), "")
	packedText(testMaxBody)(m)
	p.must(codec.TypeTextMessage, m)
	s.expectCounts("q", 1, 0)
}

func TestAPeersDataStructureIsNotRelayed(t *testing.T) {
	p := startSite(t).connect()
	m := p.message(queue("q"), "x")
	m.Advisory.Destination = queue("forged")
	p.must(codec.TypeBytesMessage, m)
	p.consume(queue("q"), 1)
	if got := p.expect("x")[0].Advisory; got.Destination.Type != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestPermissionsAndTheRegistry(t *testing.T) {
	s := startSite(t)
	guest := s.connect()
	guest.send(queue("theirs"), "x")
	must(t, s.Define(catalog.NewUser("u", "p"), catalog.Permission{VHost: "/", User: "u", Configure: "^mine", Write: "amq.default", Read: "^mine"}))
	login := codec.ConnectionInfo{User: []byte("u"), Password: []byte("p"), Connection: guest.object(0)}
	s.dial(nil).refused(security, codec.TypeConnectionInfo, &login)

	p := s.dial(nil).login(login)
	p.send(queue("mine"), "x")
	p.refused(security, codec.TypeBytesMessage, p.message(queue("new"), "x"))
	p.refused(security, codec.TypeBytesMessage, p.message(codec.Destination{Type: codec.TypeTopic, Name: []byte("t")}, "x"))
	for _, browser := range []bool{false, true} {
		p.refused(security, codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: p.object(1), Destination: queue("theirs"), Browser: browser})
	}
	p.refused(invalidSelector, codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: p.object(1), Destination: queue("mine"), Selector: []byte("(")})

	listed := s.Connections("/")[1]
	if info := listed.Info(); info.Protocol != "OpenWire" || info.User != "u" || info.RecvBytes == 0 {
		t.Errorf("the connection is listed as %+v", info)
	}
	listed.Disconnect("enough")
	if e := next[*codec.ConnectionError](p); !strings.Contains(string(e.Exception.Message), "enough") {
		t.Errorf("got %s", e.Exception.Message)
	}
	p.expectEnd()
}

func TestRefusedSubscriberLeavesNoQueue(t *testing.T) {
	s := startSite(t)
	must(t, s.Define(catalog.NewUser("u", "p"), catalog.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*", Read: "^amq.topic$"}))
	p := s.dial(nil).login(codec.ConnectionInfo{User: []byte("u"), Password: []byte("p"), ClientID: []byte("c")})
	for _, name := range [][]byte{nil, []byte("durable")} {
		p.refused(security, codec.TypeConsumerInfo, &codec.ConsumerInfo{
			Consumer: p.object(1), Destination: codec.Destination{Type: codec.TypeTopic, Name: []byte("t")}, Subscription: name,
		})
	}
	if n := len(s.Queues("/")); n > 0 {
		t.Errorf("there are %d queues", n)
	}
}

func TestConnectionsAndConsumersCountTowardMaxChannels(t *testing.T) {
	s := startSite(t)
	ann := catalog.NewUser("ann", "p")
	ann.Limits = map[string]int64{"max-channels": 2}
	must(t, s.Define(ann, catalog.Permission{VHost: "/", User: "ann", Configure: ".*", Write: ".*", Read: ".*"}))
	login := codec.ConnectionInfo{User: []byte("ann"), Password: []byte("p")}
	p := s.dial(nil).login(login)
	p.consume(queue("q"), 1)
	p.refused(security, codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: p.object(2), Destination: queue("q")})

	second := s.dial(nil)
	login.Connection = second.object(0)
	second.refused(security, codec.TypeConnectionInfo, &login)
	p.send(queue("q"), "x")
	p.expect("x")
}

func TestAClientThatSaysGoodbyeMayCloseFirst(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	began := time.Now()
	p.tell(codec.TypeShutdownInfo, new(codec.Empty))
	p.tell(codec.TypeBytesMessage, p.message(queue("q"), "too late"))
	p.expectEnd()
	if waited := time.Since(began); waited < goodbyeTimeout/2 {
		t.Errorf("the broker closed the socket after %v", waited)
	}
	if n := len(s.Queues("/")) + len(s.Connections("/")); n > 0 {
		t.Errorf("there are %d queues and connections", n)
	}
}

func TestACommitWhoseBookingHasLapsedIsReportedAsRolledBack(t *testing.T) {
	if got := exceptionOf(broker.ErrBookingLapsed).Class; string(got) != string(rolledBack) {
		t.Errorf("it is a %s", got)
	}
}
