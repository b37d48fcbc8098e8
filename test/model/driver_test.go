package model

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// A driver runs steps against a real broker and reports what it observes.
type driver struct {
	conn     *amqp.Connection
	prefix   string // keeps this run's queues and exchanges apart from any other's
	declared map[string]bool
	sessions [channelCount]*session
	probe    *amqp.Channel

	mu     sync.Mutex
	events []string
}

// A session is one real channel.
type session struct {
	*amqp.Channel
	*driver
	id      int
	closed  chan *amqp.Error
	returns chan amqp.Return
}

func newDriver(conn *amqp.Connection) (d *driver, err error) {
	d = &driver{conn: conn, prefix: "model-" + rand.Text()[:8] + "-", declared: map[string]bool{}}
	d.probe, err = conn.Channel()
	for id := range d.sessions {
		err = errors.Join(err, d.open(id))
	}
	return d, err
}

func (d *driver) open(id int) error {
	ch, err := d.conn.Channel()
	if err != nil {
		return err
	}
	d.sessions[id] = &session{
		Channel: ch, driver: d, id: id,
		closed:  ch.NotifyClose(make(chan *amqp.Error, 1)),
		returns: ch.NotifyReturn(make(chan amqp.Return, stepsPerSequence)),
	}
	cancels := ch.NotifyCancel(make(chan string))
	go func() {
		for tag := range cancels {
			d.observe(cancelEvent(tag))
		}
	}()
	return nil
}

// real turns the model's name for a queue or exchange into the broker's, and
// leaves any other routing key alone.
func (d *driver) real(name string) string {
	if isQueue(name) || strings.HasPrefix(name, "x") {
		return d.prefix + name
	}
	return name
}

// declare is real for a name that cleanUp must delete.
func (d *driver) declare(name string) string {
	d.declared[name] = true
	return d.real(name)
}

// cleanUp is best effort, since a failed run may have lost the connection.
func (d *driver) cleanUp() {
	ch, err := d.conn.Channel()
	if err != nil {
		return
	}
	for name := range d.declared {
		if isQueue(name) {
			_, _ = ch.QueueDelete(d.real(name), false, false, false)
		} else {
			_ = ch.ExchangeDelete(d.real(name), false, false)
		}
	}
}

func (d *driver) observe(event string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.events = append(d.events, strings.ReplaceAll(event, d.prefix, ""))
}

func (d *driver) eventCount() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.events)
}

func (d *driver) takeEvents() (events []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	events, d.events = d.events, nil
	slices.Sort(events)
	return events
}

// run performs a step. The prediction tells it only what to wait for.
func (d *driver) run(st step, want observation) (got observation, err error) {
	s := d.sessions[st.channel]
	got.code, err = s.finish(st.operation.perform(s), want.code != 0)
	if err != nil {
		return got, err
	}
	for len(s.returns) > 0 {
		r := <-s.returns
		d.observe(returnEvent(string(r.Body), r.Exchange, r.RoutingKey))
	}
	if got.code != 0 {
		if err := d.open(s.id); err != nil {
			return got, err
		}
	}
	got.queues, err = d.awaitQuiet(want)
	got.events = d.takeEvents()
	return got, err
}

// finish waits for the broker to take in an operation that ended in err, and
// returns the reply code if it closed the channel.
func (s *session) finish(err error, closeExpected bool) (int, error) {
	if s.sessions[s.id] != s { // closed on purpose and replaced
		return 0, err
	}
	if err == nil && !closeExpected {
		// Publishes and settlements have no reply, so ask for one behind them.
		if err = s.ExchangeDeclarePassive("amq.direct", "direct", true, false, false, false, nil); err == nil {
			return 0, nil
		}
	}
	select {
	case reason := <-s.closed:
		if reason == nil || s.conn.IsClosed() {
			return 0, fmt.Errorf("connection closed: %w", reason)
		}
		if !closeExpected {
			s.observe(reason.Reason)
		}
		return reason.Code, nil
	case <-time.After(target.Patience):
		return 0, err
	}
}

// awaitQuiet polls until the predicted events and counts are in, or patience
// runs out. They must hold for a few rounds, since RabbitMQ answers a count
// ahead of waiting work, and some work changes no count.
func (d *driver) awaitQuiet(want observation) (counts []queueCounts, err error) {
	const quietRounds = 2
	deadline := time.Now().Add(target.Patience)
	for quiet, pause := 0, time.Microsecond; quiet < quietRounds && time.Now().Before(deadline); quiet++ {
		counts = nil
		for _, q := range want.queues {
			state, err := d.probe.QueueDeclarePassive(d.real(q.name), true, false, false, false, nil)
			if err != nil {
				return counts, err
			}
			counts = append(counts, queueCounts{q.name, state.Messages, state.Consumers})
		}
		if !slices.Equal(counts, want.queues) || d.eventCount() < len(want.events) {
			quiet, pause = -1, min(2*pause, 50*time.Millisecond)
			time.Sleep(pause)
		}
	}
	return counts, nil
}

func (s *session) get(queue string, noAck bool) (found bool, err error) {
	d, found, err := s.Get(s.real(queue), noAck)
	if found {
		s.observeDelivery(d)
	}
	return found, err
}

func (s *session) observeDelivery(d amqp.Delivery) {
	records, _ := d.Headers["x-death"].([]any)
	for _, record := range records {
		if table, ok := record.(amqp.Table); ok {
			delete(table, "time")
		}
	}
	s.observe(deliveryEvent(s.id, d))
}

func (s *session) observeCount(messages int, err error) error {
	if err == nil {
		s.observe(countEvent(messages))
	}
	return err
}
