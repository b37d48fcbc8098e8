package main

import (
	"errors"
	"fmt"
	"strings"
)

// mutation takes one fix out of the broker.
type mutation struct {
	fix string
	// finding starts the line with which the oracle must object.
	finding string
	edit    edit
}

var allMutations = []mutation{
	{"a new leader waits to hear what consumers hold", "delivered twice", edit{
		"internal/remote/recovery.go", "r.awaited[from.Node] = from.Run", "_ = from",
	}},
	{"a publish that is sent again is stored once", "stored twice", edit{
		"internal/quorum/clients.go", "case t.Serial == 0:", "case t.Serial <= s.Serial:",
	}},
	{"a replica counts the bytes of the messages that it settles", "wrong counts", edit{
		"index/replica.go", "if q.cold == 0 || count == 0 {", "if true {",
	}},
	{"an auto-delete queue waits for a consumer that is lost with its node", "deleted", edit{
		"internal/broker/outage.go", "Grace = time.Minute", "Grace = time.Millisecond",
	}},
	{"a JMS producer's resend is stored once", "delivered twice", edit{
		"internal/queue/producer.go", "return value > p.Refused && value <= p.Stored ||", "return false &&",
	}},
	{"a leader whose disk hangs steps aside", "held up by a minority", edit{
		"internal/consensus/health.go", "func (r *replica) makeWay() {", "func (r *replica) makeWay() { if true { return }",
	}},
	{"a third node relays a cut link", "nacked", edit{
		"internal/mesh/route.go", "offer(p.findRelayedRoute(ctx))", "if current != nil { <-ctx.Done() }",
	}},
	{"a deadline is converted from its author's clock", "delivered before its delay", edit{
		"internal/quorum/clock.go", "if !known ||", "if true || !known ||",
	}},
	{"a dead letter that is sent again is stored once", "dead-lettered twice", edit{
		"internal/queue/deadletter_number.go", "resumed.producer, resumed.value = l.Producer, l.Value", "_ = resumed",
	}},
	{"the log finishes a transaction whose node is lost", "taken out and not passed on", edit{
		"internal/broker/transaction_log.go", "return r.store(q, &in, places)", "_ = places; return nil",
	}},
	{"a new leader keeps the messages that a transaction has prepared", "passed on and not taken out", edit{
		"internal/quorum/leader.go", "r.messages.ResumePrepared(w, j.clients.prepared.list())", "",
	}},
	{"consumers keep what they hold when their queue is replicated", "delivered twice", edit{
		"internal/placement/queues.go", "q.HandOver(proxy)", "q.SetBackend(proxy)",
	}},
	{"a JMS client id is the cluster's", "client id shared", edit{
		"internal/broker/client_id.go", "if id.Generated {", "if true {",
	}},
}

func runMutations(dir string) (failures error) {
	for _, m := range allMutations {
		s, err := newSuite(dir, []edit{m.edit})
		if err != nil {
			return err
		}
		caught := false
		s.run(*firstSeed, *count, batchSize, func(r result) bool {
			if !caught && strings.Contains(r.output, "FINDING "+m.finding+":") {
				caught = true
				fmt.Printf("without %q, seed %d fails: %s\n", m.fix, r.seed, m.finding)
			}
			return !caught
		})
		if !caught {
			failures = errors.Join(failures, fmt.Errorf("without %q, none of %d schedules fails with %q", m.fix, *count, m.finding))
		}
	}
	return failures
}
