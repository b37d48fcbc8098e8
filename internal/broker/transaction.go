package broker

import (
	"encoding/binary"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// transaction holds a session's work until it commits.
type transaction struct {
	// worker stages the publishes, which are routed at once, as in RabbitMQ. It is nil until there is one.
	worker          *Worker
	messages, bytes int
	taken           []unacked
	outcomes        []Outcome
}

var errNotTransactional = amqperr.Preconditionf("channel is not transactional")

// BeginTransactions makes every later publish and settlement wait for a commit.
func (s *Session) BeginTransactions() {
	if s.tx == nil {
		s.tx = new(transaction)
		s.gauges.transactional.Store(true)
	}
}

// EndTransactions rolls back what is open, and undoes BeginTransactions.
func (s *Session) EndTransactions() {
	if s.tx != nil {
		s.rollback()
		s.tx = nil
		s.gauges.transactional.Store(false)
	}
}

// Transactional reports whether BeginTransactions has been called.
func (s *Session) Transactional() bool { return s.tx != nil }

func (t *transaction) hold(taken []unacked, outcome Outcome) {
	t.taken = append(t.taken, taken...)
	for range taken {
		t.outcomes = append(t.outcomes, outcome)
	}
}

func (s *Session) publishInTransaction(w *Worker, p *message.Publishing) (routed bool, err error) {
	t, c := s.tx, s.client
	if t.worker == nil {
		t.worker = c.vhost.broker.borrowWorker()
	}
	// Unroutable messages count too, since the front end keeps those that it must return.
	size := len(p.Properties) + len(p.Body) + queue.DeliveryOverhead
	if c.uncommitted.Load()+int64(size) > MaxUncommitted {
		return false, amqperr.Preconditionf("open transactions hold more than the limit of %d bytes for one connection", MaxUncommitted)
	}
	w.route.leave() // or a waiting writer would come between its read lock and the next
	defer t.worker.route.leave()
	before, staged := t.worker.Batch.Size(), len(t.worker.Batch.Staged)
	t.worker.Now = w.Now
	w.broker.timers.NoteActivity()
	routed, err = s.publish(t.worker, p)
	if keys := t.worker.lastReferee(staged); keys != nil {
		t.worker.route.leave()
		t.worker.foreseeReferral(keys)
	}
	size = max(size, t.worker.Batch.Size()-before+t.worker.route.summary.Encoded*binary.MaxVarintLen64) // other nodes are sent each queue's id
	t.bytes += size
	c.uncommitted.Add(int64(size))
	if err == nil {
		t.messages++
		s.gaugeTransaction()
	}
	return routed, err
}

// Rollback forgets the transaction's publishes. What it had settled is unacknowledged again.
func (s *Session) Rollback() error {
	if s.tx == nil {
		return errNotTransactional
	}
	s.rollback()
	return nil
}

func (s *Session) rollback() {
	t := s.tx
	s.unacked.restore(t.taken)
	if t.worker != nil {
		t.worker.forgetStaged()
		t.worker.tallies, t.worker.traces = tallies{}, nil
		t.worker.resolveKeys(false)
		s.client.vhost.broker.returnWorker(t.worker)
	}
	s.resetTransaction()
}

func (s *Session) resetTransaction() {
	s.client.uncommitted.Add(-int64(s.tx.bytes))
	*s.tx = transaction{}
	s.gaugeTransaction()
}

// EndTransaction closes the session's transaction and begins the next. The caller must Apply the result.
func (s *Session) EndTransaction() (Commit, error) {
	t := s.tx
	if t == nil {
		return Commit{}, errNotTransactional
	}
	c := Commit{worker: t.worker, size: t.bytes, awaitsDefinitions: t.messages > 0 && s.client.vhost.broker.DefinitionsDirty()}
	if c.worker == nil {
		c.worker = s.client.vhost.broker.borrowWorker()
	}
	for start, end := 0, 1; start < len(t.taken); end++ {
		if end == len(t.taken) || t.outcomes[end] != t.outcomes[start] {
			s.stageSettlements(c.worker, t.taken[start:end], t.outcomes[start])
			start = end
		}
	}
	s.resetTransaction()
	return c, nil
}
