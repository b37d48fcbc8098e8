package broker

import (
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
)

// transaction holds a session's work until it commits.
type transaction struct {
	// worker stages the publishes, which are routed at once, as in RabbitMQ. It is nil until there is one.
	worker          *Worker
	messages, bytes int
	debts           []debt
	verdicts        []Outcome
}

var errNotTransactional = amqperr.Preconditionf("channel is not transactional")

// ErrPartialCommit is for a transaction of which a queue refused a message. The other messages are stored.
// If the queue was full, what the transaction settled has gone back to its queues.
var ErrPartialCommit = amqperr.Preconditionf("partial tx completion")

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

func (t *transaction) hold(debts []debt, verdict Outcome) {
	t.debts = append(t.debts, debts...)
	for range debts {
		t.verdicts = append(t.verdicts, verdict)
	}
}

func (s *Session) publishInTransaction(w *Worker, p *message.Publishing) (routed bool, err error) {
	t, c := s.tx, s.client
	if t.worker == nil {
		t.worker = c.vhost.broker.borrowWorker()
	}
	// Unroutable messages count too, since the front end keeps those that it must return.
	size := len(p.Properties) + len(p.Body) + deliveryOverhead
	if c.uncommitted.Load()+int64(size) > MaxUncommitted {
		return false, amqperr.Preconditionf("open transactions hold more than the limit of %d bytes for one connection", MaxUncommitted)
	}
	w.route.leave() // or a waiting writer would come between its read lock and the next
	defer t.worker.route.leave()
	before := t.worker.size()
	t.worker.now = w.now
	w.broker.timers.stir()
	routed, err = s.publish(t.worker, p)
	size = max(size, t.worker.size()-before)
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
	s.ledger.restore(t.debts)
	if t.worker != nil {
		t.worker.forgetStaged()
		t.worker.tallies, t.worker.traces = tallies{}, nil
		t.worker.settleSightings(false)
		s.client.vhost.broker.returnWorker(t.worker)
	}
	s.resetTransaction()
}

func (s *Session) resetTransaction() {
	s.client.uncommitted.Add(-int64(s.tx.bytes))
	*s.tx = transaction{}
	s.gaugeTransaction()
}

// Commit is a transaction that has ended, and is ready to take effect.
type Commit struct {
	worker *Worker
	size   int // about how many bytes Apply will write
	// undefined says that a queue of its messages may not be durable yet. A crash could then keep the rest without them.
	undefined bool
}

// largeCommit is the size from which storing a transaction would hold up an event loop.
const largeCommit = 1 << 20

// Blocks reports whether Apply must be called off the event loop.
func (c Commit) Blocks() bool { return c.size >= largeCommit || c.undefined || c.worker.reachesOut() }

// EndTransaction closes the session's transaction and begins the next. The caller must Apply the result.
func (s *Session) EndTransaction() (Commit, error) {
	t := s.tx
	if t == nil {
		return Commit{}, errNotTransactional
	}
	c := Commit{worker: t.worker, size: t.bytes, undefined: t.messages > 0 && s.client.vhost.broker.DefinitionsDirty()}
	if c.worker == nil {
		c.worker = s.client.vhost.broker.borrowWorker()
	}
	for start, end := 0, 1; start < len(t.debts); end++ {
		if end == len(t.debts) || t.verdicts[end] != t.verdicts[start] {
			s.pay(c.worker, t.debts[start:end], t.verdicts[start])
			start = end
		}
	}
	s.resetTransaction()
	return c, nil
}

// Apply stores the messages and the acknowledgements as one group, which a crash keeps whole or not at all.
// Any goroutine may call it. Refusals come as Err, and unless the commit is Whole the other messages are stored.
func (c Commit) Apply() Receipt {
	w := c.worker
	defer w.broker.returnWorker(w)
	if c.undefined {
		if err := w.broker.SyncDefinitions(); err != nil {
			return w.fail(err)
		}
	}
	w.now = w.broker.clock.now()
	var receipt Receipt
	w.redirected, w.receipt = false, Receipt{Refused: w.receipt.Refused[:0]}
	if w.reachesOut() {
		receipt = w.commitAcross()
	} else {
		receipt = w.commit(true)
		if w.redirected {
			receipt = receipt.Await()
		}
	}
	receipt.Refused, receipt.Err = nil, receipt.failure()
	return receipt
}
