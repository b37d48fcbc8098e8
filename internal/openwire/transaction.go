package openwire

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// maxSpare is how many ended transactions a connection keeps the sessions of.
const maxSpare = 64

// transaction is the open work of a transacted JMS session.
type transaction struct {
	// session holds its messages.
	session     *broker.Session
	pendingAcks []pendingAck
	// failure is why it cannot commit.
	failure error
	acks    broker.Acks
}

// pendingAck is an acknowledgement that waits for its transaction.
type pendingAck struct {
	consumer *consumer
	number   int64
}

func (t *transaction) deferAck(k *consumer, d *dispatched) {
	d.ackPending = true
	k.window.markRead(d)
	t.pendingAcks = append(t.pendingAcks, pendingAck{k, d.number})
}

// failPendingAcks fails the transactions that have acknowledged messages of a consumer that is going.
func (c *connection) failPendingAcks(k *consumer) {
	if !slices.ContainsFunc(k.window.live(), func(d dispatched) bool { return d.ackPending && !d.settled }) {
		return
	}
	for _, t := range c.transactions {
		before := len(t.pendingAcks)
		t.pendingAcks = slices.DeleteFunc(t.pendingAcks, func(p pendingAck) bool { return p.consumer == k })
		if len(t.pendingAcks) < before {
			t.failure = cmp.Or(t.failure, errUnmatched)
		}
	}
}

// entry returns nil if the message has expired since.
func (p pendingAck) entry() *dispatched {
	w := &p.consumer.window
	i := w.search(p.number)
	if i == len(w.entries) || w.entries[i].number != p.number || w.entries[i].settled {
		return nil
	}
	return &w.entries[i]
}

func (c *connection) transaction(id codec.TransactionID) (*transaction, error) {
	if id.Type != codec.TypeLocalTransactionID {
		return nil, errXA
	}
	if err := c.checkOwn(id.Connection); err != nil {
		return nil, err
	}
	t := c.transactions[id.Value]
	if t == nil {
		return nil, rolledBack.errorf("transaction %d is not open", id.Value)
	}
	return t, nil
}

func (c *connection) transact(h codec.Header, m *codec.TransactionInfo) error {
	if m.Transaction.Type != codec.TypeLocalTransactionID || m.Step != codec.Begin && m.Step != codec.Commit && m.Step != codec.Rollback {
		return errXA
	}
	if err := c.checkOwn(m.Transaction.Connection); err != nil {
		return err
	}
	t, err := c.transaction(m.Transaction)
	switch {
	case m.Step == codec.Begin && t == nil:
		return c.begin(m.Transaction.Value)
	case m.Step == codec.Begin, m.Step == codec.Rollback && t == nil:
		return nil
	case t == nil:
		return err
	}
	delete(c.transactions, m.Transaction.Value)
	if m.Step == codec.Commit && t.failure == nil {
		return c.commitTransaction(h, t)
	}
	defer c.recycle(t)
	t.undoPendingAcks()
	if err := t.session.Rollback(); m.Step == codec.Rollback {
		return err
	}
	return rolledBack.errorf("the transaction was rolled back: %s", codec.ToUTF8(exceptionOf(t.failure).Message))
}

func (c *connection) begin(number int64) error {
	if len(c.transactions) >= maxObjects {
		return tooMany("open transactions")
	}
	if last := len(c.spare) - 1; last >= 0 {
		c.transactions[number], c.spare = c.spare[last], c.spare[:last]
		return nil
	}
	t := &transaction{session: c.Client.NewSession(noDeliveries{})}
	t.session.BeginTransactions()
	c.transactions[number] = t
	return nil
}

func (c *connection) recycle(t *transaction) {
	*t = transaction{session: t.session, acks: t.acks}
	if len(c.spare) < maxSpare {
		c.spare = append(c.spare, t)
	} else {
		t.session.Close(c.Worker)
	}
}

// undoPendingAcks leaves the messages with their consumers, for the client delivers them again by itself.
func (t *transaction) undoPendingAcks() {
	for _, p := range t.pendingAcks {
		if d := p.entry(); d != nil {
			d.ackPending = false
		}
	}
}

func (t *transaction) settlePendingAcks() {
	for _, p := range t.pendingAcks {
		if d := p.entry(); d != nil {
			p.consumer.window.settle(d)
			p.consumer.window.compact()
		}
	}
}

// committing is a transaction whose commit is being applied.
type committing struct {
	transaction *transaction
	receipt     broker.Receipt
}

func (c *connection) commitTransaction(h codec.Header, t *transaction) error {
	commit, _ := t.session.EndTransaction() // the session is transactional
	commit = commit.AllOrNothing()
	for _, p := range t.pendingAcks {
		if d := p.entry(); d != nil {
			_ = t.acks.Add(commit, p.consumer.session, d.tag) // fails only for an unknown tag
		}
	}
	c.committing.transaction = t
	apply := func() { c.committing.receipt = commit.Apply() }
	finish := func() {
		receipt := c.finishCommit()
		c.replies.Add(reply{header: h})
		c.Committed(receipt)
	}
	if !commit.Blocks() {
		apply()
		finish()
	} else {
		c.Await(apply, finish)
	}
	return errLater
}

// finishCommit brings the consumers in line with a commit that has been applied, if there is one.
func (c *connection) finishCommit() broker.Receipt {
	t, receipt := c.committing.transaction, c.committing.receipt
	if t == nil {
		return receipt
	}
	c.committing = committing{}
	if t.acks.Finish(c.Worker, receipt.Err) {
		t.undoPendingAcks()
	} else {
		t.settlePendingAcks()
	}
	c.recycle(t)
	return receipt
}
