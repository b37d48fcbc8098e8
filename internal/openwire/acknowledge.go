package openwire

import (
	"cmp"
	"errors"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

var errUnmatched = errors.New("it acknowledges messages that are no longer this consumer's")

// acknowledge acts on a range of a consumer's messages. A rollback or a recover
// redelivers inside the client, so neither puts anything back in the queue.
func (c *connection) acknowledge(m *codec.MessageAck) (err error) {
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
	first, last, exact := 0, -1, false
	if k != nil {
		first, last, exact = k.span(m)
	}
	if t != nil && !exact {
		t.failure = cmp.Or(t.failure, errUnmatched)
	}
	if last < 0 { // it is from before a failover, and the messages will come again
		return nil
	}
	if !k.touched {
		k.touched, c.loop.touched = true, append(c.loop.touched, k)
	}
	w := &k.window
	defer w.tidy()
	if m.Type == codec.AckDelivered {
		w.readUpTo(last)
		return nil
	}
	var diversions []func() error
	for i := first; i <= last; i++ {
		d := &w.entries[i]
		switch {
		case d.settled || d.promised:
			continue
		case k.browser != nil:
		case t != nil:
			t.promise(k, d)
			continue
		case m.Type == codec.AckPoison && d.persistent:
			diversions = append(diversions, k.divert(d.tag, m.PoisonCause))
		case m.Type == codec.AckPoison: // ActiveMQ drops these too
			k.tell(d.tag, broker.Reject)
		case m.Type == codec.AckExpired:
			k.tell(d.tag, broker.Expire)
		default:
			k.tell(d.tag, broker.Ack)
		}
		w.settle(d)
	}
	if diversions != nil {
		c.awaitDiversions(diversions)
	}
	return nil
}

// span returns the places of an acknowledgement's messages; last is -1 if there are none. Where the
// range is in doubt it is only the last message, for the others may be ones that the program has not seen.
func (k *consumer) span(m *codec.MessageAck) (first, last int, exact bool) {
	w, renumbered := &k.window, k.conn.reconnected
	// The client leaves First out for one expired message, which says nothing of those before it.
	single := m.Type == codec.AckIndividual || m.Type == codec.AckDelivered || m.Type == codec.AckExpired && m.First.Producer.Connection == nil
	if last = w.find(&m.Last, renumbered); last < 0 || single {
		return last, last, last >= 0
	}
	if first = w.head; m.First.Producer.Connection != nil {
		if first = w.find(&m.First, renumbered); first < 0 && !renumbered { // it has expired or been poisoned since
			first = w.search(m.First.BrokerSequence)
		}
	}
	if first < 0 || first > last {
		return last, last, false
	}
	if renumbered && w.entries[first].number != m.First.BrokerSequence {
		// The messages have been sent again, perhaps with others among them.
		count := 0
		for _, d := range w.entries[first : last+1] {
			if !d.settled {
				count++
			}
		}
		if count > int(m.Count) {
			return last, last, false
		}
	}
	return first, last, true
}

// divert returns the job that moves a poison message to the dead-letter queue. Its cause stays text.
func (k *consumer) divert(tag uint64, cause codec.Exception) func() error {
	text := string(codec.ToUTF8(cause.Class)) + ": " + string(codec.ToUTF8(cause.Message))
	text = text[:min(len(text), maxExceptionText)]
	job, err := k.session.Divert(tag, deadLetterQueue, func(p *broker.Publishing) {
		d := &p.Decoded
		d.Headers = d.Headers.With("dlqDeliveryFailureCause", frame.String(text))
		d.Present, d.Expiration = d.Present&^frame.HasExpiration|frame.HasHeaders, nil
	})
	if err != nil {
		return func() error { return err }
	}
	return job
}

func (c *connection) awaitDiversions(jobs []func() error) {
	var err error
	c.gate.Await(func() {
		for _, job := range jobs {
			err = cmp.Or(err, job())
		}
	}, func() {
		if err != nil {
			c.sendError(err)
		}
	})
}
