package broker_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/rig"
)

func TestPublishAndGet(t *testing.T) {
	s := serve(t)
	s.define(queue("q"))
	s.put("q", "first", "second", "third")
	peeked := sure(s.operator.Get("q", 2, broker.Requeue, 3))
	s.equal("the bodies", bodiesOf(peeked), []string{"fir", "sec"})
	s.equal("the second", fmt.Sprint(peeked[1].Size, peeked[1].Remaining, peeked[1].Properties.DeliveryMode), "6 1 2")
	s.equal("redelivered", sure(s.operator.Get("q", 1, broker.Ack, -1))[0].Redelivered, true)
	s = serveFrom(t, s.disk.Kill())
	s.equal("the rest", bodiesOf(sure(s.operator.Get("q", 9, broker.Ack, -1))), []string{"second", "third"})
	s.Alarms.Set("disk", true)
	s.refused(second(s.operator.Publish(testMessage("", "q", ""))), "506 RESOURCE_ERROR - cannot publish while the broker is low on disk")
}

func TestBrowsePagesThroughAColdBacklog(t *testing.T) {
	s := serve(t)
	s.define(queue("q"))
	const count = 3*index.ChunkSize + 7
	s.fill("q", count)
	s = s.restart()
	seen := s.pageThrough("q", index.ChunkSize/2)
	s.equal("the count", len(seen), count)
	for i, m := range seen {
		s.equal("a body", string(m.Body), strconv.Itoa(i))
	}
	doomed := seen[2*index.ChunkSize].ID
	s.ok(s.operator.DeleteMessage("q", doomed))
	for _, id := range []message.ID{doomed, {}, {Position: index.Position{Seq: 1<<64 - 1}}} {
		s.refused(s.operator.DeleteMessage("q", id), fmt.Sprintf("404 NOT_FOUND - no ready message %s in queue 'q' in vhost '/'", id))
	}
	s = s.restart()
	rest := sure(s.operator.Get("q", count, broker.Ack, -1))
	s.equal("what a consumer gets", bodiesOf(rest), slices.Delete(bodiesOf(seen), 2*index.ChunkSize, 2*index.ChunkSize+1))
	s.equal("redelivered", slices.ContainsFunc(rest, func(m broker.QueuedMessage) bool { return m.Redelivered }), false)
}

func TestBrowseGoesByPriorityAndLeavesHeldMessagesAlone(t *testing.T) {
	s := serve(t)
	s.define(queue("q", "x-max-priority", 9), queue("to"))
	for _, priority := range []uint8{1, 7, 4} {
		m := testMessage("", "q", fmt.Sprint(priority))
		m.Properties = frame.Properties{Present: frame.HasPriority, Priority: priority}
		sure(s.operator.Publish(m))
	}
	_, _, err := s.channel().Get("q", false)
	s.ok(err)
	var listed []string
	for _, m := range s.pageThrough("q", 1) {
		listed = append(listed, fmt.Sprint(string(m.Body), " ", m.Ready))
	}
	s.equal("the pages", listed, []string{"7 false", "4 true", "1 true"})
	held := s.browse("q")[0].ID
	s.equal("refused", s.operator.DeleteMessage("q", held) != nil, true)
	s.equal("the move of it", sure(s.operator.Move("q", "to", broker.Selection{IDs: []message.ID{held}})), broker.Transferred{Skipped: 1})
	s.equal("the move of all", sure(s.operator.Move("q", "to", broker.Selection{})), broker.Transferred{Moved: 2})
	s.equal("unacknowledged", s.info("q").Unacked, 1)
}

func TestMoveLeavesWhatTheTargetRefuses(t *testing.T) {
	s := serve(t)
	s.define(queue("q"), queue("to", "x-max-length", 3, "x-overflow", "reject-publish"))
	s.put("q", "1", "2", "3", "4", "5")
	third := s.browse("q")[2].ID
	s.equal("by number", sure(s.operator.Move("q", "to", broker.Selection{IDs: []message.ID{third, third, {Position: index.Position{Seq: 99}}}})), broker.Transferred{Moved: 1, Skipped: 2})
	s.equal("the first", sure(s.operator.Move("q", "to", broker.Selection{Limit: 1})), broker.Transferred{Moved: 1})
	s.equal("the rest", sure(s.operator.Move("q", "to", broker.Selection{})), broker.Transferred{Moved: 1, Skipped: 2})
	s.holds("to", "3", "1", "2")
	s.holds("q", "4", "5")
	s.equal("the source", fmt.Sprint(s.info("q").Ready, s.info("q").Unacked), "2 0")
	s.refused(second(s.operator.Move("q", "absent", broker.Selection{})), "404 NOT_FOUND - no queue 'absent' in vhost '/'")
}

func TestMoveIntoAFullQueueNeitherDropsNorCopies(t *testing.T) {
	for _, overflow := range []string{"drop-head", "reject-publish-dlx"} {
		s := serve(t)
		s.define(queue("q"), queue("dead"),
			queue("to", "x-max-length", 2, "x-overflow", overflow, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead"))
		s.put("to", "old")
		s.put("q", "1", "2", "3")
		s.equal(overflow, sure(s.operator.Move("q", "to", broker.Selection{})), broker.Transferred{Moved: 1, Skipped: 2})
		s.holds("to", "old", "1")
		s.holds("q", "2", "3")
		s.equal("dead letters of the move", s.info("dead").Ready, 0)
		_, _ = s.operator.Publish(testMessage("", "to", "new")) // which one of the two refuses
		s.equal("dead letters of a publish", s.info("dead").Ready, 1)
	}
}

func TestACrashDuringAMoveLosesNothing(t *testing.T) {
	const count = 1100 // two rounds
	crashAtEachCall(t, func(s *served) {
		s.define(queue("q"))
		s.fill("q", count)
	}, func(s *served) error {
		if _, err := s.operator.DeclareQueue(queue("to")); err != nil { // which is not yet durable
			return err
		}
		return second(s.operator.Move("q", "to", broker.Selection{}))
	}, func(s *served, finished bool) {
		bodies := bodiesOf(sure(s.operator.Get("q", 2*count, broker.Requeue, -1)))
		if finished {
			s.equal("what is left", len(bodies), 0)
		}
		if s.Queue("/", "to") != nil {
			bodies = append(bodies, bodiesOf(sure(s.operator.Get("to", 2*count, broker.Requeue, -1)))...)
		}
		slices.Sort(bodies)
		s.equal("distinct messages", len(slices.Compact(bodies)), count)
	})
}

func TestMoveKeepsAQuorumQueuesTransientMessageOnDisk(t *testing.T) {
	s := serve(t)
	s.define(queue("q", "x-queue-type", "quorum"), queue("to"))
	sure(s.operator.Publish(broker.Message{RoutingKey: "q", Body: []byte("kept")}))
	sure(s.operator.Move("q", "to", broker.Selection{}))
	s.restart().holds("to", "kept")
}

func TestReplayReturnsEachLetterToItsQueue(t *testing.T) {
	s := serve(t)
	dies := []any{"x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead"}
	s.define(queue("dead"))
	for _, name := range []string{"a", "b", "gone", "sibling"} {
		s.define(queue(name, dies...), catalog.Binding{VHost: "/", Source: "amq.fanout", Destination: name})
	}
	sure(s.operator.Publish(testMessage("amq.fanout", "key", "m")))
	for _, name := range []string{"a", "b", "gone"} {
		sure(s.operator.Get(name, 1, broker.Reject, -1))
	}
	s.put("dead", "never died")
	sure(s.operator.DeleteQueue("gone", false, false))
	s.equal("the replay", sure(s.operator.Replay("dead", broker.Selection{})), broker.Transferred{Moved: 2, Skipped: 2})
	s.holds("dead", "m", "never died")
	for _, name := range []string{"a", "b", "sibling"} {
		s.holds(name, "m")
		s.equal("its origin", s.browse(name)[0].Exchange+" "+s.browse(name)[0].RoutingKey, "amq.fanout key")
	}
}

func TestAMovedLetterIsNotTakenForACycle(t *testing.T) {
	s := serve(t)
	dies := func(into string) []any {
		return []any{"x-message-ttl", 0, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", into}
	}
	s.define(queue("first", dies("second")...), queue("second", dies("dead")...), queue("dead"))
	s.put("first", "m")
	s.holds("dead", "m")
	s.equal("the move", sure(s.operator.Move("dead", "first", broker.Selection{})), broker.Transferred{Moved: 1})
	s.holds("dead", "m")
}

func TestPause(t *testing.T) {
	s := serve(t)
	s.define(queue("q"))
	deliveries := sure(s.channel().Consume("q", "", true, false, false, false, nil))
	s.ok(s.operator.Pause("q", true))
	s.ok(s.operator.Pause("q", true))
	s.put("q", "waits")
	s.equal("what Get finds", len(sure(s.operator.Get("q", 1, broker.Ack, -1))), 0)
	s.equal("the queue", fmt.Sprint(s.info("q").Ready, " ", s.info("q").State), "1 paused")
	s.ok(s.operator.Pause("q", false))
	s.equal("the delivery", string(receive(t, deliveries).Body), "waits")
}

func TestAPauseAndItsEndSurviveACrash(t *testing.T) {
	s := serve(t)
	s.define(queue("q"))
	s.put("q", "waits")
	for _, paused := range []bool{true, false} {
		s.ok(s.operator.Pause("q", paused))
		s.ok(s.SyncDefinitions())
		s = serveFrom(t, s.disk.Kill())
		s.equal("paused", s.info("q").State == "paused", paused)
		s.equal("held back", len(sure(s.operator.Get("q", 1, broker.Requeue, -1))) == 0, paused)
	}
}

func TestRouteAgreesWithPublishing(t *testing.T) {
	s := serve(t)
	bind := func(source, key, destination string, arguments ...any) catalog.Binding {
		return catalog.Binding{VHost: "/", Source: source, Key: key, Destination: destination, ToExchange: len(destination) > 1, Arguments: table(arguments...)}
	}
	s.define(queue("a"), queue("b"), queue("c"), queue("d"),
		catalog.Exchange{VHost: "/", Name: "in", Type: "topic", Arguments: table("alternate-exchange", "once")},
		catalog.Exchange{VHost: "/", Name: "once", Type: "x-message-deduplication", Arguments: table("x-cache-size", 9)},
		catalog.Exchange{VHost: "/", Name: "hash", Type: "x-consistent-hash"},
		bind("in", "eu.*", "a"), bind("in", "*.paid", "a"), bind("in", "us.*", "a"), bind("in", "eu.#", "amq.match"),
		bind("amq.match", "", "b", "h", "v"), bind("amq.match", "", "c", "h", "w"), bind("amq.match", "", "in"),
		bind("once", "", "hash"), bind("hash", "1", "c"), bind("hash", "1", "d"))
	for i, tc := range []struct{ exchange, key, steps string }{
		{"in", "eu.paid", "[in>eu.#>amq.match in>*.paid>a in>eu.*>a amq.match>>in amq.match>>b]"},
		{"in", "other", "[in>alternate>once once>>hash hash>1>?]"},
		{"", "d", "[>d>d]"},
		{"amq.direct", "k", "[]"},
	} {
		m := testMessage(tc.exchange, tc.key, "")
		m.Properties = frame.Properties{Present: frame.HasHeaders, Headers: table("h", "v", "x-deduplication-header", i)}
		route := sure(s.operator.TestRoute(m))
		var steps, reached []string
		for _, step := range route.Steps {
			if step.Alternate {
				step.Key = "alternate"
			} else if step.Source == "hash" {
				step.Destination = "?"
			}
			steps = append(steps, step.Source+">"+step.Key+">"+step.Destination)
		}
		s.equal("the steps", fmt.Sprint(steps), tc.steps)
		sure(s.operator.Publish(m))
		for _, q := range s.Queues("/") {
			if len(sure(s.operator.Get(q.Name(), 9, broker.Ack, -1))) == 1 {
				reached = append(reached, q.Name())
			}
		}
		s.equal("the queues", route.Queues, reached)
	}
}

func BenchmarkBrowseDeepQueue(b *testing.B) {
	s := &served{Rig: rig.Start(b, rig.Options{SegmentSize: 64 << 20}), t: b} // too much for a disk in memory
	s.operator = sure(s.Operator("/"))
	s.define(queue("q"))
	const count = 10_000_000
	s.fill("q", count)
	first := s.browse("q")[0].ID.Position.Seq
	for i := 0; b.Loop(); i++ {
		after := first + index.Seq(i*7_654_321%(count-101))
		page, _, err := s.operator.Browse("q", message.ID{Position: index.Position{Seq: after, Arrival: after}}, 100, -1)
		if err != nil || len(page) != 100 {
			b.Fatal(len(page), err)
		}
	}
}
