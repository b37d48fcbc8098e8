package openwire

import (
	"cmp"
	"errors"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

var errUnmatched = errors.New("it acknowledges messages that are no longer this consumer's")

// acknowledge acts on some of a consumer's messages. A rollback or a recover
// redelivers inside the client, so neither puts anything back in the queue.
func (c *connection) acknowledge(m *codec.MessageAck) (err error) {
	if m.Type > codec.AckExpired {
		return jmsException.errorf("acknowledgements of type %d are not supported by this broker", m.Type)
	}
	var t *transaction
	if m.Transaction.Type != 0 && (m.Type == codec.AckStandard || m.Type == codec.AckIndividual) {
		if t, err = c.transaction(m.Transaction); err != nil {
			return err
		}
	}
	k, err := c.consumer(m.Consumer)
	if err != nil || m.Type == codec.AckRedelivered || k != nil && k.session == nil {
		return err
	}
	places, exact := c.loop.places[:0], false
	if k != nil {
		places, exact = k.appendMeant(places, m, t != nil)
		c.loop.places = places
	}
	if t != nil && !exact {
		t.failure = cmp.Or(t.failure, errUnmatched)
	}
	if len(places) == 0 { // it is from before a failover, and the messages will come again
		return nil
	}
	if !k.touched {
		k.touched, c.loop.touched = true, append(c.loop.touched, k)
		c.ExpectCommit()
	}
	if m.Type == codec.AckDelivered {
		k.window.noteRead(places[0], int(m.Count))
	} else {
		k.settle(places, m, t)
	}
	return nil
}

// appendMeant appends the places in the window of an acknowledgement's messages, and reports whether that is all of them.
func (k *consumer) appendMeant(places []int, m *codec.MessageAck, transacted bool) (_ []int, exact bool) {
	w := &k.window
	s, ok := k.spanOf(m)
	switch {
	case s.last < 0:
		return places, false
	case !ok, s.count == 1 && s.first == s.last && (w.unaccounted == 0 || m.Type != codec.AckStandard):
		return append(places, s.last), ok
	case transacted && s.first <= s.last && w.unsettled(s.first, s.last) <= s.count:
		// A client that reads out of order acknowledges a transaction's messages one by one.
		return w.appendRange(places, s.first, s.last), true
	}
	standard := m.Type == codec.AckStandard && !transacted
	places = w.identify(places, s, standard, standard && k.destination.IsTopic() || k.browser != nil)
	return places, len(places) == s.count
}

// settle gives the outcomes of an acknowledgement, or leaves them to its transaction.
func (k *consumer) settle(places []int, m *codec.MessageAck, t *transaction) {
	w := &k.window
	var deadLetters []func() error
	for _, i := range places {
		d := &w.entries[i]
		switch {
		case k.browser != nil:
		case m.Type == codec.AckExpired: // even if a transaction has it, for a client may acknowledge before it looks at the time
			k.settleTag(d.tag, broker.Expire)
		case d.ackPending:
			continue
		case t != nil:
			t.deferAck(k, d)
			continue
		case m.Type == codec.AckPoison && d.persistent:
			deadLetters = append(deadLetters, k.deadLetter(d.tag, m.PoisonCause))
		case m.Type == codec.AckPoison: // ActiveMQ drops these too
			k.settleTag(d.tag, broker.Reject)
		default:
			k.settleTag(d.tag, broker.Ack)
		}
		w.settle(d)
	}
	w.compact()
	if deadLetters != nil {
		k.conn.awaitDeadLetters(deadLetters)
	}
}

// deadLetter returns the job that moves a poison message to the dead-letter queue. Its cause stays text.
func (k *consumer) deadLetter(tag uint64, cause codec.Exception) func() error {
	text := string(codec.ToUTF8(cause.Class)) + ": " + string(codec.ToUTF8(cause.Message))
	job, err := k.session.Poison(tag, text[:min(len(text), maxExceptionText)])
	if err != nil {
		return func() error { return err }
	}
	return job
}

func (c *connection) awaitDeadLetters(jobs []func() error) {
	var err error
	c.Await(func() {
		for _, job := range jobs {
			err = cmp.Or(err, job())
		}
	}, func() {
		if err != nil {
			c.sendError(err)
		}
	})
}
