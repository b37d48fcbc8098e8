package crash_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The load's topology: the direct exchange routes by queue name, and the
// fanout exchange to both queues.
const (
	directExchange = "load.direct"
	fanoutExchange = "load.fanout"
	workedQueue    = "worked"  // has a consumer during the load
	backlogQueue   = "backlog" // has none
)

var loadQueues = []string{workedQueue, backlogQueue}

// messageID counts from 1 within a publisher, which lives for one round.
type messageID struct{ publisher, n int }

func (id messageID) String() string { return fmt.Sprintf("%d/%d", id.publisher, id.n) }

type message struct {
	exchange, key string
	body          []byte
	confirmed     bool
}

func (m *message) routedTo(queue string) bool { return m.exchange == fanoutExchange || m.key == queue }

type copyID struct {
	queue string
	messageID
}

// ledger makes the load's messages, records what became of each, and judges
// every delivery. It is safe for concurrent use.
type ledger struct {
	seed  uint64
	noise []byte // every body is a slice of it

	mu        sync.Mutex
	sent      map[messageID]*message
	delivered map[copyID]bool
	acked     map[copyID]bool
	newest    map[string]map[int]int // by queue and publisher: the highest n delivered
}

func newLedger(seed uint64) *ledger {
	noise := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(noise)
	return &ledger{
		seed: seed, noise: noise,
		sent: map[messageID]*message{}, delivered: map[copyID]bool{}, acked: map[copyID]bool{},
		newest: map[string]map[int]int{workedQueue: {}, backlogQueue: {}},
	}
}

// compose records a message that is about to be published.
func (l *ledger) compose(id messageID) (exchange, key string, msg amqp.Publishing) {
	random := rand.New(rand.NewPCG(l.seed, uint64(id.publisher)<<32|uint64(id.n)))
	limit := 256
	switch roll := random.IntN(200); {
	case roll == 0:
		limit = 1 << 20
	case roll < 20:
		limit = 16 << 10
	}
	m := &message{
		exchange: []string{directExchange, fanoutExchange}[random.IntN(2)],
		key:      loadQueues[random.IntN(2)],
		body:     l.noise[random.IntN(1<<20):][:random.IntN(limit)],
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent[id] = m
	return m.exchange, m.key, amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: id.String(), Body: m.body}
}

func (l *ledger) confirm(id messageID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent[id].confirmed = true
}

// reader judges the deliveries to one consumer, which requeues nothing.
type reader struct {
	*ledger
	queue string
	last  map[int]int // by publisher
}

func (l *ledger) reader(queue string) *reader { return &reader{l, queue, map[int]int{}} }

// receive records a delivery, and whether the consumer is about to ack it.
func (r *reader) receive(d amqp.Delivery, ack bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := copyID{queue: r.queue}
	_, err := fmt.Sscanf(d.MessageId, "%d/%d", &id.publisher, &id.n)
	m, repeat := r.sent[id.messageID], r.delivered[id]
	fault := ""
	switch {
	case err != nil || m == nil || !m.routedTo(r.queue):
		fault = "invented"
	case !bytes.Equal(d.Body, m.body) || d.Exchange != m.exchange || d.RoutingKey != m.key || d.DeliveryMode != amqp.Persistent:
		fault = "altered"
	case id.n <= r.last[id.publisher], !repeat && id.n < r.newest[r.queue][id.publisher]:
		fault = "out of order"
	case repeat && !d.Redelivered:
		fault = "repeated without the redelivered flag"
	}
	if fault != "" {
		return fmt.Errorf("message %q in queue %s is %s", d.MessageId, r.queue, fault)
	}
	r.delivered[id] = true
	r.acked[id] = r.acked[id] || ack
	r.last[id.publisher] = id.n
	r.newest[r.queue][id.publisher] = max(id.n, r.newest[r.queue][id.publisher])
	return nil
}

// audit, called once the queues are drained, checks that every copy of every
// confirmed message was acked. One that was only delivered had to come again.
func (l *ledger) audit() (confirmed int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var missing []string
	for id, m := range l.sent {
		if !m.confirmed {
			continue
		}
		confirmed++
		for _, queue := range loadQueues {
			if m.routedTo(queue) && !l.acked[copyID{queue, id}] {
				missing = append(missing, fmt.Sprintf("%v in %s", id, queue))
			}
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		err = fmt.Errorf("%d confirmed copies are missing, such as %q", len(missing), missing[:min(10, len(missing))])
	}
	return confirmed, err
}

func TestLedgerCatchesEachFault(t *testing.T) {
	t.Parallel()
	// A history has one string per consumer, about confirmed messages 1 and 2.
	// After the number, a is acked, r is redelivered, and x has a changed body.
	for _, tc := range []struct {
		history []string
		fault   string
	}{
		{[]string{"1a 2a"}, ""},
		{[]string{"1 2a", "1ra 2ra"}, ""},
		{[]string{"1a"}, "missing"},
		{[]string{"1 2a", ""}, "missing"},
		{[]string{"1a 2a 3a"}, "invented"},
		{[]string{"1a 2ax"}, "altered"},
		{[]string{"2a", "1a"}, "out of order"},
		{[]string{"1 2", "2ra 1ra"}, "out of order"},
		{[]string{"1a 1ra 2a"}, "out of order"},
		{[]string{"1 2a", "1a"}, "redelivered flag"},
	} {
		err := replay(tc.history)
		if (err == nil) != (tc.fault == "") || err != nil && !strings.Contains(err.Error(), tc.fault) {
			t.Errorf("history %q gave %v, want fault %q", tc.history, err, tc.fault)
		}
	}
}

func replay(history []string) (err error) {
	l := newLedger(1)
	for n := 1; n <= 2; n++ {
		l.sent[messageID{0, n}] = &message{exchange: directExchange, key: workedQueue, confirmed: true}
	}
	for _, consumer := range history {
		r := l.reader(workedQueue)
		for step := range strings.FieldsSeq(consumer) {
			err = errors.Join(err, r.receive(amqp.Delivery{
				MessageId: "0/" + step[:1], Exchange: directExchange, RoutingKey: workedQueue, DeliveryMode: amqp.Persistent,
				Redelivered: strings.Contains(step, "r"), Body: make([]byte, strings.Count(step, "x")),
			}, strings.Contains(step, "a")))
		}
	}
	_, missing := l.audit()
	return errors.Join(err, missing)
}
