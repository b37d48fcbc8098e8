package openwire

import (
	"strings"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

func TestWindowFollowsAcknowledgements(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.send(queue("q"), "a", "b", "c", "d", "e")
	p.consume(queue("q"), 2)
	got := p.expect("a", "b")
	s.expectCounts("q", 3, 2)

	p.must(codec.TypeMessageAck, p.ack(codec.AckDelivered, got[0], got[1], 2))
	got = append(got, p.expect("c", "d")...)
	s.expectCounts("q", 1, 4)

	p.must(codec.TypeMessageAck, p.ack(codec.AckExpired, nil, got[1], 1))
	s.expectCounts("q", 1, 3)
	p.must(codec.TypeMessageAck, p.ack(codec.AckStandard, nil, got[2], 2))
	p.expect("e")
	s.expectCounts("q", 0, 2)

	p.must(codec.TypeRemoveInfo, &codec.RemoveInfo{Type: codec.TypeSessionID, Object: p.object(0), LastDelivered: got[3].ID.BrokerSequence})
	p.consume(queue("q"), 2)
	if again := p.expect("d", "e"); again[0].Redeliveries != 1 || again[1].Redeliveries != 0 {
		t.Errorf("the redelivery counts are %d and %d, want 1 for the one that was read and 0", again[0].Redeliveries, again[1].Redeliveries)
	}
}

func TestPullAlwaysGetsAnAnswer(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.consume(queue("q"), 0)
	for _, timeout := range []int64{-1, 5} {
		p.tell(codec.TypeMessagePull, &codec.MessagePull{Consumer: p.object(1), Timeout: timeout})
		if d := next[*codec.MessageDispatch](p); d.Type != 0 {
			t.Errorf("a pull from an empty queue got %+v", d)
		}
	}
	p.send(queue("q"), "a", "b")
	s.expectCounts("q", 2, 0)
	p.tell(codec.TypeMessagePull, &codec.MessagePull{Consumer: p.object(1), Timeout: -1})
	p.expect("a")
	s.expectCounts("q", 1, 1)
	p.tell(codec.TypeConsumerControl, &codec.ConsumerControl{Consumer: p.object(1), Prefetch: 5})
	p.expect("b")
}

func TestStalledConsumerGetsAllInTheEnd(t *testing.T) {
	s := startSite(t)
	reader, writer := s.connect(), s.connect()
	reader.consume(queue("q"), 1000)
	body := strings.Repeat("x", 2<<20)
	for range 8 {
		writer.send(queue("q"), body)
	}
	for range 8 {
		reader.expect(body)
	}
}

func TestPoisonKeepsItsMessage(t *testing.T) {
	s := startSite(t)
	p, reader := s.connect(), s.connect()
	m := p.message(queue("q"), "bad")
	m.Expiration = 1 << 60
	p.must(codec.TypeBytesMessage, m)
	p.consume(queue("q"), 1)
	got := p.expect("bad")[0]
	ack := p.ack(codec.AckPoison, got, got, 1)
	ack.PoisonCause = codec.Exception{Class: []byte("a.Class"), Message: []byte("why")}
	p.tell(codec.TypeMessageAck, ack)

	reader.consume(queue(message.DeadLetterQueue), 1)
	dead := reader.expect("bad")[0]
	cause, _ := dead.Properties.Get("dlqDeliveryFailureCause")
	if string(cause.Data) != "a.Class: why" || string(dead.OriginalDestination.Name) != "q" || dead.Expiration != 0 {
		t.Errorf("the dead letter is %+v", dead)
	}
	s.await("the original to go", func() bool { return s.Queue("/", "q").Info().Dequeued == 1 })
}

func TestResendIsStoredOnceAcrossRestarts(t *testing.T) {
	dir := t.TempDir()
	s := startIn(t, dir)
	first := s.dial(nil).login(codec.ConnectionInfo{FaultTolerant: true})
	first.send(queue("q"), "a", "b")
	resend := func(bodies ...string) *peer {
		p := s.dial(nil)
		p.id, p.sequence = first.id, 1
		p.login(codec.ConnectionInfo{FaultTolerant: true, Reconnect: true}).send(queue("q"), bodies...)
		return p
	}
	resend("b", "c")
	first.expectEnd()
	s.expectCounts("q", 3, 0)

	operator, err := s.Operator("/")
	must(t, err)
	_, _, err = operator.PurgeQueue("q")
	must(t, err)
	for range 2 {
		s.stop()
		s = startIn(t, dir)
	}
	p := resend("b", "c", "d")
	s.expectCounts("q", 1, 0)

	p.must(codec.TypeRemoveInfo, &codec.RemoveInfo{Type: codec.TypeProducerID, Object: p.object(1)})
	s.stop()
	s = startIn(t, dir)
	resend("a producer that has closed is forgotten")
	s.expectCounts("q", 2, 0)
}

func TestRangeAfterFailoverSparesUnseenMessages(t *testing.T) {
	s := startSite(t)
	other, old := s.connect(), s.connect()
	old.send(queue("q"), "a")
	old.consume(queue("q"), 1)
	a := old.expect("a")[0]
	other.consume(queue("q"), 1)
	old.send(queue("q"), "b", "c")
	other.expect("b")
	old.tell(codec.TypeMessageAck, old.ack(codec.AckDelivered, a, a, 1))
	c := old.expect("c")[0]
	must(t, old.socket.Close())
	must(t, other.socket.Close())
	s.await("the messages to come back", func() bool { return s.Queue("/", "q").Info().Ready == 3 })

	p := s.dial(nil)
	p.id = old.id
	p.login(codec.ConnectionInfo{Reconnect: true}).consume(queue("q"), 3)
	p.expect("a", "b", "c")
	ack := p.ack(codec.AckStandard, a, c, 2)
	ack.Transaction = p.step(codec.Begin).Transaction
	p.tell(codec.TypeTransactionInfo, p.step(codec.Begin))
	p.tell(codec.TypeMessageAck, ack)
	p.refused(rolledBack, codec.TypeTransactionInfo, p.step(codec.Commit))
	s.expectCounts("q", 0, 3)
}

func TestFailedSendFailsItsTransaction(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.tell(codec.TypeTransactionInfo, p.step(codec.Begin))
	for _, name := range []string{"q", message.TempQueuePrefix + "gone"} {
		m := p.message(queue(name), "x")
		m.Transaction = p.step(codec.Begin).Transaction
		p.tell(codec.TypeBytesMessage, m)
	}
	p.refused(rolledBack, codec.TypeTransactionInfo, p.step(codec.Commit))
	s.expectCounts("q", 0, 0)
}

func TestRemovedConsumerFailsItsTransaction(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.send(queue("q"), "a")
	p.consume(queue("q"), 1)
	a := p.expect("a")[0]
	ack := p.ack(codec.AckStandard, a, a, 1)
	ack.Transaction = p.step(codec.Begin).Transaction
	p.tell(codec.TypeTransactionInfo, p.step(codec.Begin))
	p.tell(codec.TypeMessageAck, ack)
	p.must(codec.TypeRemoveInfo, &codec.RemoveInfo{Type: codec.TypeConsumerID, Object: p.object(1), LastDelivered: a.ID.BrokerSequence})
	p.refused(rolledBack, codec.TypeTransactionInfo, p.step(codec.Commit))
	s.expectCounts("q", 1, 0)
}

func TestAdvisoriesFollowTemporaryQueues(t *testing.T) {
	s := startSite(t)
	owner, watcher := s.connect(), s.connect()
	temp := codec.Destination{Type: codec.TypeTempQueue, Name: []byte(string(owner.id) + ":1")}
	owner.must(codec.TypeDestinationInfo, &codec.DestinationInfo{Destination: temp})
	watcher.refused(security, codec.TypeDestinationInfo, &codec.DestinationInfo{Destination: temp, Remove: true})
	watcher.refused(invalidDestination, codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: watcher.object(2), Destination: temp})
	watcher.consume(codec.Destination{Type: codec.TypeTopic, Name: []byte(advisoryTopics[codec.TypeTempQueue])}, 1)
	for _, removed := range []bool{false, true} {
		if got := watcher.expect("")[0].Advisory; got.Remove != removed || string(got.Destination.Name) != string(temp.Name) {
			t.Errorf("got the advisory %+v, want one with Remove %v", got, removed)
		}
		_ = owner.socket.Close()
	}
	s.await("the queue to go", func() bool { return len(s.Queues("/")) == 0 })
}

func TestAlarmHoldsAProducerAndKeepsItAlive(t *testing.T) {
	s := startSite(t)
	p := s.dial(codec.Map(nil).With([]byte(inactivityOption), codec.Long(200)).With([]byte(initialDelayOption), codec.Long(10_000))).login(codec.ConnectionInfo{})
	p.must(codec.TypeProducerInfo, &codec.ProducerInfo{Producer: p.object(2), Destination: queue("q"), Window: 1})
	s.Alarms.Set("memory", true)
	m := p.message(queue("q"), "12345")
	m.ID.Producer = p.object(2)
	p.tell(codec.TypeBytesMessage, m)
	s.await("the block", func() bool { return s.Connections("/")[0].Info().State == "blocked" })
	p.unread = nil
	next[*codec.Empty](p)
	s.expectCounts("q", 0, 0)
	s.Alarms.Set("memory", false)
	if ack := next[*codec.ProducerAck](p); ack.Size != 1024+5 || ack.Producer.Value != 2 {
		t.Errorf("got %+v", ack)
	}
	s.expectCounts("q", 1, 0)
}

func TestMappingToAMQPAndBack(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	m := p.message(queue("q"), "\x00\x00\x00\x02\xc0\x80")
	m.ReplyTo, m.CorrelationID = codec.Destination{Type: codec.TypeTopic, Name: []byte("r")}, []byte("c")
	m.Properties = codec.Map(nil).With([]byte("n"), codec.Long(7)).With([]byte("BCC"), codec.Long(8))
	p.must(codec.TypeTextMessage, m)

	operator, err := s.Operator("/")
	must(t, err)
	got, err := operator.Get("q", 1, broker.Ack, -1)
	must(t, err)
	stored := got[0].Message
	d := stored.Properties
	if string(stored.Body) != "\x00" || string(d.ContentType) != "text/plain" || string(d.ReplyTo) != "/topic/r" ||
		string(d.MessageID) != string(p.id)+":1:1:1" || string(d.Headers) != string(frame.AppendField(nil, "n", frame.Long(7))) {
		t.Errorf("AMQP sees %q with %+v", stored.Body, d)
	}

	stored.Properties.CorrelationID = []byte("\xff")
	for range 2 {
		_, err = operator.Publish(stored)
		must(t, err)
	}
	p.consume(queue("q"), 2)
	back := p.expect(string(m.Content), string(m.Content))
	if b := back[0]; string(b.ReplyTo.Name) != "r" || !b.ReplyTo.IsTopic() || string(b.ID.Text) != string(d.MessageID) ||
		string(b.CorrelationID) != "\uFFFD" || keyOf(&b.ID) == keyOf(&back[1].ID) {
		t.Errorf("JMS sees %+v and %+v", b, back[1])
	}
}

func TestReplyToThatAClientCannotParseIsLeftOut(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.consume(queue("q"), 10)
	operator, err := s.Operator("/")
	must(t, err)
	for replyTo, want := range map[string]string{"r": "r", "/queue/r": "r", "/queue/": "", " ": "", "r?x": "", "/topic/a, ": ""} {
		properties := frame.Properties{Present: frame.HasReplyTo, ReplyTo: []byte(replyTo)}
		_, err = operator.Publish(broker.Message{RoutingKey: "q", Properties: properties, Body: []byte("x")})
		must(t, err)
		if got := p.expect("x")[0].ReplyTo; string(got.Name) != want || (got.Type == 0) != (want == "") {
			t.Errorf("reply_to %q became %+v", replyTo, got)
		}
	}
}

func TestDeletedQueueClosesItsConsumer(t *testing.T) {
	s := startSite(t)
	p := s.connect()
	p.consume(queue("q"), 1)
	operator, err := s.Operator("/")
	must(t, err)
	_, err = operator.DeleteQueue("q", false, false)
	must(t, err)
	if control := next[*codec.ConsumerControl](p); !control.Close {
		t.Errorf("got %+v", control)
	}
}
