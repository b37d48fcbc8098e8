package broker_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
)

func (s *served) pageThrough(queue string, pageSize int) (all []broker.QueuedMessage) {
	s.t.Helper()
	var after message.ID
	for {
		page, more, err := s.operator.Browse(queue, after, pageSize, -1)
		s.ok(err)
		all = append(all, page...)
		if !more {
			return all
		}
		after = page[len(page)-1].ID
	}
}

// putInTurn publishes 1 to count. The even ones are persistent.
func (s *served) putInTurn(queue string, count int) (bodies []string) {
	for n := 1; n <= count; n++ {
		m := testMessage("", queue, strconv.Itoa(n))
		m.Properties.DeliveryMode = uint8(2 - n%2)
		sure(s.operator.Publish(m))
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

func (s *served) consumeAll(queue string) []string {
	return bodiesOf(sure(s.operator.Get(queue, 1000, broker.Ack, -1)))
}

func TestBrowseMoveAndReplayKeepAConsumersOrder(t *testing.T) {
	s := serve(t)
	s.define(queue("q", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead"), queue("dead"), queue("to"))
	want := s.putInTurn("q", 6)
	for pageSize := 1; pageSize <= 7; pageSize++ {
		s.equal("the pages", bodiesOf(s.pageThrough("q", pageSize)), want)
	}

	sure(s.operator.Get("q", 6, broker.Reject, -1))
	s.holds("dead", want...)
	sure(s.operator.Replay("dead", broker.Selection{}))
	sure(s.operator.Move("q", "to", broker.Selection{Limit: 3}))
	var ids []message.ID
	for _, m := range slices.Backward(s.browse("q")) {
		ids = append(ids, m.ID)
	}
	sure(s.operator.Move("q", "to", broker.Selection{IDs: ids}))
	s.equal("what a consumer gets", s.consumeAll("to"), want)
}

func TestBrowseGoesOnBehindAMessageThatHasGone(t *testing.T) {
	for gone := range 5 {
		s := serve(t)
		s.define(queue("q"))
		want := s.putInTurn("q", 6)
		after := s.browse("q")[gone].ID
		s.ok(s.operator.DeleteMessage("q", after))
		page, _, err := s.operator.Browse("q", after, 9, -1)
		s.ok(err)
		s.equal("the rest", bodiesOf(page), want[gone+1:])
	}
}

func TestAnIDNeverNamesASecondMessage(t *testing.T) {
	transient := broker.Message{RoutingKey: "q", Body: []byte("same")}
	persistent := testMessage("", "q", "same")
	for name, tc := range map[string]struct {
		first, second broker.Message
		between       func(*served) *served
	}{
		"redeclared": {persistent, persistent, func(s *served) *served {
			sure(s.operator.DeleteQueue("q", false, false))
			s.define(queue("q"))
			return s
		}},
		"restarted": {transient, transient, (*served).restart},
		"reset": {persistent, testMessage("", "q", "other"), func(*served) *served {
			s := serve(t)
			s.define(queue("q"), queue("to"))
			return s
		}},
	} {
		s := serve(t)
		s.define(queue("q"), queue("to"))
		sure(s.operator.Publish(tc.first))
		old := s.browse("q")[0].ID
		s = tc.between(s)
		sure(s.operator.Publish(tc.second))

		s.equal(name+": read", second(s.operator.Message("q", old, -1)) != nil, true)
		s.equal(name+": deleted", s.operator.DeleteMessage("q", old) != nil, true)
		s.equal(name+": moved", sure(s.operator.Move("q", "to", broker.Selection{IDs: []message.ID{old}})), broker.Transferred{Skipped: 1})
		s.equal(name+": left", s.info("q").Ready, 1)
	}
}

func TestAPersistentMessageKeepsItsID(t *testing.T) {
	s := serve(t)
	s.define(queue("q", "x-max-priority", 255))
	m := testMessage("", "q", "kept")
	m.Properties.Present |= frame.HasPriority
	m.Properties.Priority = 255
	sure(s.operator.Publish(m))
	id, ok := message.ParseID(s.browse("q")[0].ID.String())
	s.equal("parsed", ok, true)
	s = s.restart()
	s.equal("the body", string(sure(s.operator.Message("q", id, -1)).Body), "kept")
}

func TestMalformedMessageIDs(t *testing.T) {
	const hash = "0123456789abcdef"
	for _, text := range []string{
		"", "1", hash, hash + "-1-1", hash + "-1-0-0", hash + "-512-1-1", hash + "-1-1-1x", hash + "-1-36028797018963969-1", hash + "--1-1-1",
	} {
		if _, ok := message.ParseID(text); ok {
			t.Errorf("%q was taken for an id", text)
		}
	}
}
