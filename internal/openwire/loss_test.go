package openwire

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

const dlq = "ActiveMQ.DLQ"

func topic(name string) codec.Destination {
	return codec.Destination{Type: codec.TypeTopic, Name: []byte(name)}
}

func (s *site) operator() *broker.Client {
	operator, err := s.Operator("/")
	must(s.t, err)
	return operator
}

func (s *site) declare(name string, arguments frame.Table) {
	_, err := s.operator().DeclareQueue(catalog.Queue{Name: name, Durable: true, Arguments: arguments})
	must(s.t, err)
}

var alwaysFull = frame.AppendField(frame.AppendField(nil, "x-max-length", frame.Long(0)), "x-overflow", frame.String("reject-publish"))

func (s *site) awaitReady(name string, count int) {
	s.t.Helper()
	s.await(strconv.Itoa(count)+" messages in "+name, func() bool {
		q := s.Queue("/", name)
		return q != nil && q.Info().Ready == count && int(q.Info().Enqueued-q.Info().Dequeued) == count
	})
}

func TestReadingOutOfOrderAfterARecoverFreesThePrefetch(t *testing.T) {
	p := startSite(t).connect()
	p.consume(queue("q"), 1)
	send := func(body string, priority uint8) {
		m := p.message(queue("q"), body)
		m.Priority = priority
		p.must(codec.TypeBytesMessage, m)
	}
	send("low", 1)
	low := p.expect("low")[0]
	p.must(codec.TypeMessageAck, p.ack(codec.AckDelivered, low, low, 1))
	send("high", 9)
	high := p.expect("high")[0]
	send("next", 4)
	p.must(codec.TypeMessageAck, p.ack(codec.AckDelivered, high, low, 1))
	p.expect("next")
}

func TestAcknowledgementSparesWhatAPriorityClientHasNotRead(t *testing.T) {
	for _, tc := range []struct {
		name       string
		kind       codec.AckType
		priorities string // of a, b, c and so on
		read, left string
	}{
		{"overtaken", codec.AckStandard, "449", "ac", "b"},
		{"backwards", codec.AckStandard, "494", "ba", "c"},
		{"as many as the range", codec.AckStandard, "4459", "adc", "bd"},
		{"in order after all", codec.AckStandard, "4194", "abc", "d"},
		{"poison", codec.AckPoison, "449", "ac", "b"},
		{"expired", codec.AckExpired, "449", "ac", "b"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := startSite(t)
			p := s.connect()
			p.consume(queue("q"), 10)
			var got []*codec.Message
			for i, priority := range tc.priorities {
				m := p.message(queue("q"), string(rune('a'+i)))
				m.Priority = uint8(priority - '0')
				p.must(codec.TypeBytesMessage, m)
				got = append(got, p.expect(string(m.Content))...)
			}
			p.must(codec.TypeMessageAck, p.ack(tc.kind, got[tc.read[0]-'a'], got[tc.read[len(tc.read)-1]-'a'], int32(len(tc.read))))
			p.must(codec.TypeRemoveInfo, &codec.RemoveInfo{Type: codec.TypeConsumerID, Object: p.object(1), LastDelivered: -1})
			s.awaitReady("q", len(tc.left))
			left, err := s.operator().Get("q", 10, broker.Ack, -1)
			must(t, err)
			for _, m := range left {
				if !strings.Contains(tc.left, string(m.Body)) {
					t.Errorf("%s is left, want %s", m.Body, tc.left)
				}
			}
		})
	}
}

func TestUnknownAcknowledgementSettlesNothing(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.send(queue("q"), "a")
	p.consume(queue("q"), 1)
	a := p.expect("a")[0]
	p.refused(jmsException, codec.TypeMessageAck, p.ack(codec.AckExpired+1, a, a, 1))
	s.expectCounts("q", 0, 1)
}

// forward begins a transaction that acknowledges a message and sends it on.
func (p *peer) forward(m *codec.Message, to ...codec.Destination) {
	begin := p.step(codec.Begin)
	p.tell(codec.TypeTransactionInfo, begin)
	for _, d := range to {
		out := p.message(d, string(m.Content))
		out.Transaction = begin.Transaction
		p.tell(codec.TypeBytesMessage, out)
	}
	ack := p.ack(codec.AckStandard, m, m, 1)
	ack.Transaction = begin.Transaction
	p.tell(codec.TypeMessageAck, ack)
}

func TestCommitIntoAFullQueueIsRolledBack(t *testing.T) {
	for name, body := range map[string]string{"on the loop": "order", "off the loop": strings.Repeat("x", front.LargeMessage)} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t)
			s.declare("full", alwaysFull)
			must(t, s.operator().Bind(catalog.Binding{Source: "amq.topic", Destination: "full", Key: "t"}))
			p := s.connect()
			p.send(queue("in"), body)
			p.consume(queue("in"), 10)
			m := p.expect(body)[0]
			for _, to := range []codec.Destination{queue("full"), topic("t"), queue("out,full")} {
				p.forward(m, queue("out"), to)
				p.refused(rolledBack, codec.TypeTransactionInfo, p.step(codec.Commit))
				s.expectCounts("in", 0, 1)
				s.expectCounts("out", 0, 0)
			}
			p.forward(m, queue("out")) // the client delivers it again by itself
			p.must(codec.TypeTransactionInfo, p.step(codec.Commit))
			s.expectCounts("in", 0, 0)
			s.expectCounts("out", 1, 0)
		})
	}
}

func TestHalfSentCompositeFailsItsTransaction(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.tell(codec.TypeTransactionInfo, p.step(codec.Begin))
	m := p.message(queue("q,temp-queue://gone"), "x")
	m.Transaction = p.step(codec.Begin).Transaction
	p.refused(invalidDestination, codec.TypeBytesMessage, m)
	p.refused(rolledBack, codec.TypeTransactionInfo, p.step(codec.Commit))
	s.expectCounts("q", 0, 0)
}

func TestRefusedAsynchronousSendIsReported(t *testing.T) {
	s := startSite(t)
	s.declare("full", alwaysFull)
	p := s.connect()
	p.tell(codec.TypeBytesMessage, p.message(queue("full"), "x"))
	if e := next[*codec.ConnectionError](p).Exception; string(e.Class) != string(resourceAllocation) {
		t.Errorf("got %s", e.Class)
	}
	if log := s.log.String(); !strings.Contains(log, "refused the message") {
		t.Errorf("the log has only %q", log)
	}
}

// sendExpiring returns the message's expiration.
func (p *peer) sendExpiring(to codec.Destination, body string, life time.Duration) int64 {
	m := p.message(to, body)
	m.Expiration = time.Now().Add(life).UnixMilli()
	p.must(codec.TypeBytesMessage, m)
	return m.Expiration
}

func TestExpiredMessageMovesToTheDeadLetterQueue(t *testing.T) {
	inPrefetch := func(transacted bool) func(*site, *peer) int64 {
		return func(_ *site, p *peer) int64 {
			at := p.sendExpiring(queue("q"), "late", time.Hour)
			p.consume(queue("q"), 1)
			m := p.expect("late")[0]
			p.tell(codec.TypeTransactionInfo, p.step(codec.Begin))
			if transacted {
				ack := p.ack(codec.AckIndividual, nil, m, 1)
				ack.Transaction = p.step(codec.Begin).Transaction
				p.tell(codec.TypeMessageAck, ack)
			}
			p.tell(codec.TypeMessageAck, p.ack(codec.AckExpired, m, m, 1))
			p.must(codec.TypeTransactionInfo, p.step(codec.Commit))
			return at
		}
	}
	for name, tc := range map[string]struct {
		from   string
		expire func(*site, *peer) int64
	}{
		"in a queue": {"queue://q", func(_ *site, p *peer) int64 { return p.sendExpiring(queue("q"), "late", time.Millisecond) }},
		"in AMQP's queue": {"queue://q", func(s *site, p *peer) int64 {
			s.declare("q", nil)
			return p.sendExpiring(queue("q"), "late", time.Millisecond)
		}},
		"in the prefetch":  {"queue://q", inPrefetch(false)},
		"in a transaction": {"queue://q", inPrefetch(true)},
		"in a virtual topic's queue": {"queue://Consumer.A.VirtualTopic.T", func(s *site, p *peer) int64 {
			s.declare("Consumer.A.VirtualTopic.T", nil)
			return p.sendExpiring(topic("VirtualTopic.T"), "late", time.Millisecond)
		}},
		"in a durable subscription": {"topic://q", func(_ *site, p *peer) int64 {
			p.must(codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: p.object(1), Destination: topic("q"), Subscription: []byte("s")})
			return p.sendExpiring(topic("q"), "late", time.Millisecond)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t)
			at := tc.expire(s, s.dial(nil).login(codec.ConnectionInfo{ClientID: []byte("c")}))
			s.awaitReady(dlq, 1)
			reader := s.connect()
			reader.must(codec.TypeConsumerInfo, &codec.ConsumerInfo{
				Consumer: reader.object(1), Destination: queue(dlq), Prefetch: 1, Selector: []byte("JMSExpiration = 0 AND JMSDestination = '" + tc.from + "'"),
			})
			dead := reader.expect("late")[0]
			cause, _ := dead.Properties.Get("dlqDeliveryFailureCause")
			original, _ := dead.Properties.Get("originalExpiration")
			stamp, _ := original.Int()
			if string(cause.Data) != "java.lang.Throwable: Message Expired. Expiration:"+strconv.FormatInt(at, 10) ||
				stamp != at || dead.Expiration != 0 || !strings.HasSuffix(tc.from, "://"+string(dead.OriginalDestination.Name)) {
				t.Errorf("the dead letter is %+v, for %q and %d", dead, cause.Data, stamp)
			}
		})
	}
}

func TestADeadLetterThatIsMovedBackIsNoDuplicateToItsClient(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.sendExpiring(queue("q"), "late", time.Hour)
	p.consume(queue("q"), 1)
	first := p.expect("late")[0]
	p.must(codec.TypeMessageAck, p.ack(codec.AckExpired, first, first, 1))
	s.awaitReady(dlq, 1)
	_, err := s.operator().Move(dlq, "q", broker.Selection{})
	must(t, err)
	if again := p.expect("late")[0]; keyOf(&again.ID) == keyOf(&first.ID) {
		t.Error("it has the id that a failover client has seen already")
	}
}

func TestExpiredMessageWaitsForRoomAcrossARestart(t *testing.T) {
	dir := t.TempDir()
	s := startIn(t, dir)
	s.declare(dlq, alwaysFull)
	s.connect().sendExpiring(queue("q"), "late", time.Millisecond)
	s.await("the expiry", func() bool { return s.Queue("/", "q").Info().Ready == 0 })
	s.stop()
	s = startIn(t, dir)
	_, err := s.operator().DeleteQueue(dlq, false, false)
	must(t, err)
	s.awaitReady(dlq, 1)
	s.awaitReady("q", 0)
}

func TestOtherExpiredMessagesStayOutOfTheDeadLetterQueue(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	s.declare("own", nil)
	s.declare("routed", frame.AppendField(frame.AppendField(nil, "x-dead-letter-exchange", frame.String("")), "x-dead-letter-routing-key", frame.String("own")))
	p.sendExpiring(queue("routed"), "has an exchange", time.Millisecond)
	s.declare("brief", frame.AppendField(nil, "x-message-ttl", frame.Long(1)))
	p.send(queue("brief"), "outlives only its queue's limit")
	transient := p.message(queue("q"), "is not persistent")
	transient.Persistent, transient.Expiration = false, 1
	p.must(codec.TypeBytesMessage, transient)
	properties := frame.Properties{Present: frame.HasDeliveryMode | frame.HasExpiration, DeliveryMode: 2, Expiration: []byte("1")}
	_, err := s.operator().Publish(broker.Message{RoutingKey: "q", Properties: properties, Body: []byte("is AMQP's")})
	must(t, err)
	s.awaitReady("own", 1)
	s.awaitReady("brief", 0)
	s.awaitReady("q", 0)
	if s.Queue("/", dlq) != nil {
		t.Fatal("one of them went to " + dlq)
	}
	p.sendExpiring(queue(dlq), "is there already", time.Millisecond)
	s.awaitReady(dlq, 0)
}

func TestVirtualTopicReachesAQueueThatHasHadNoConsumer(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.send(queue("Consumer.A.VirtualTopic.T"), "direct")
	p.send(topic("VirtualTopic.T"), "published")
	s.expectCounts("Consumer.A.VirtualTopic.T", 2, 0)
}

func TestSelectorsSeeEveryHeaderAndProperty(t *testing.T) {
	s := startSite(t)
	long := strings.Repeat("n", maxName+1)
	text := func(s string) codec.Value { return codec.Value{Tag: codec.TagString, Data: []byte(s)} }
	for i, condition := range []string{
		"JMSRedelivered = false", "JMSXDeliveryCount = 1", "JMSExpiration = 0", "JMSXGroupSeq = 0", "NOT JMSXGroupFirstForConsumer",
		"JMSReplyTo = 'temp-topic://r'", "JMSDestination LIKE '_____://d%'", "n / 2 = 1.5",
		"CC = 'DE'", long + " = 3", "list IS NOT NULL", "late = 'yes'",
	} {
		for _, d := range []codec.Destination{queue("d" + strconv.Itoa(i)), topic("d" + strconv.Itoa(i))} {
			p := s.connect()
			p.must(codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: p.object(1), Destination: d, Prefetch: 1, Selector: []byte(condition)})
			m := p.message(d, condition)
			m.ReplyTo = codec.Destination{Type: codec.TypeTempTopic, Name: []byte("r")}
			m.Properties = codec.Map(nil).With([]byte("n"), codec.Long(3)).With([]byte("CC"), text("DE")).With([]byte(long), codec.Long(3)).
				With([]byte("list"), codec.Value{Tag: codec.TagList}).With([]byte("filler"), text(strings.Repeat("f", maxProperties-24))).
				With([]byte("late"), text("yes"))
			p.must(codec.TypeBytesMessage, m)
			p.expect(condition)
		}
	}
	p := s.connect()
	p.refused(invalidSelector, codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: p.object(1), Destination: queue("q"), Selector: []byte("JMSXProducerTXID IS NULL")})
}

func TestTopicsWithAMeaningThatWeLackAreRefused(t *testing.T) {
	p := startSite(t).connect()
	for _, name := range []string{"a.*", "a.>", "ActiveMQ.Scheduler.Management"} {
		p.refused(invalidDestination, codec.TypeBytesMessage, p.message(topic(name), "x"))
	}
	p.send(topic("a*.b>"), "no wildcard")
}
