package stomp

import (
	"bytes"
	"strconv"

	"github.com/leveretmq/leveret/internal/broker"
)

// settlement is an ACK or a NACK.
type settlement struct {
	subscription *subscription // nil if it has ended, and then only the one message is settled
	tag          uint64
	outcome      broker.Outcome
}

func (c *connection) settle(f *Frame) error {
	t, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	s, err := c.readSettlement(f)
	if err != nil {
		return err
	}
	if t == nil {
		return c.applySettlement(s)
	}
	t.settlements = append(t.settlements, s)
	return c.charge(t, deferredOverhead)
}

func (c *connection) readSettlement(f *Frame) (s settlement, err error) {
	header := "message-id"
	if c.version == V12 {
		header = "id"
	}
	id, ok := f.Get(header)
	if !ok {
		return s, problemf("Missing header", "%q must include the %q header\n", f.Command, header)
	}
	rest, number := cutLast(id)
	consumer, session := cutLast(rest)
	s.tag, err = strconv.ParseUint(string(number), 10, 64)
	if err != nil || string(session) != c.sessionID {
		return s, invalidHeader("%q must include a valid %q header\n", f.Command, header)
	}
	s.subscription = c.subscriptions[string(consumer)]
	switch {
	case string(f.Command) == "ACK":
		s.outcome = broker.Ack
	case f.flag("requeue", true):
		s.outcome = broker.Requeue
	default:
		s.outcome = broker.Reject
	}
	return s, nil
}

// cutLast goes from the end, since a subscription's id may hold the separator.
func cutLast(id []byte) (rest, last []byte) {
	i := bytes.LastIndex(id, []byte(idSeparator))
	if i < 0 {
		return nil, nil
	}
	return id[:i], id[i+len(idSeparator):]
}

func (c *connection) applySettlement(s settlement) error {
	if s.subscription == nil || !s.subscription.cumulative {
		return c.session.Settle(c.Worker, s.tag, false, s.outcome)
	}
	first := s.subscription.settledUpTo + 1
	s.subscription.settledUpTo = max(s.subscription.settledUpTo, s.tag)
	return c.session.SettleRange(c.Worker, first, s.tag, s.outcome)
}
