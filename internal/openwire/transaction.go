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
	session  *broker.Session
	promises []promise
	// failure is why it cannot commit.
	failure error
}

// promise is an acknowledgement that waits for its transaction.
type promise struct {
	consumer *consumer
	number   int64
}

func (t *transaction) promise(k *consumer, d *dispatched) {
	d.promised = true
	k.window.markRead(d)
	t.promises = append(t.promises, promise{k, d.number})
}

// breakPromises fails the transactions that have acknowledged messages of a consumer that is going.
func (c *connection) breakPromises(k *consumer) {
	if !slices.ContainsFunc(k.window.live(), func(d dispatched) bool { return d.promised && !d.settled }) {
		return
	}
	for _, t := range c.transactions {
		before := len(t.promises)
		if t.promises = slices.DeleteFunc(t.promises, func(p promise) bool { return p.consumer == k }); len(t.promises) < before {
			t.failure = cmp.Or(t.failure, errUnmatched)
		}
	}
}

func (p promise) entry() *dispatched {
	w := &p.consumer.window
	return &w.entries[w.search(p.number)]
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
	defer c.retire(m.Transaction.Value, t)
	if m.Step == codec.Rollback {
		return t.rollback()
	}
	if t.failure != nil {
		_ = t.rollback() // the first failure is the one to report
		return rolledBack.errorf("the transaction was rolled back: %s", codec.ToUTF8(exceptionOf(t.failure).Message))
	}
	return c.commitTransaction(h, t)
}

func (c *connection) begin(number int64) error {
	if len(c.transactions) >= maxObjects {
		return tooMany("open transactions")
	}
	if last := len(c.spare) - 1; last >= 0 {
		c.transactions[number], c.spare = c.spare[last], c.spare[:last]
		return nil
	}
	t := &transaction{session: c.client.NewSession(noDeliveries{})}
	t.session.BeginTransactions()
	c.transactions[number] = t
	return nil
}

func (c *connection) retire(number int64, t *transaction) {
	delete(c.transactions, number)
	if *t = (transaction{session: t.session}); len(c.spare) < maxSpare {
		c.spare = append(c.spare, t)
	} else {
		t.session.Close(c.loop.worker)
	}
}

func (t *transaction) rollback() error {
	for _, p := range t.promises {
		p.entry().promised = false
	}
	return t.session.Rollback()
}

func (c *connection) commitTransaction(h codec.Header, t *transaction) error {
	commit, err := t.session.EndTransaction()
	if err != nil {
		return err
	}
	for _, p := range t.promises {
		d := p.entry()
		_ = commit.Ack(p.consumer.session, d.tag) // fails only for an unknown tag
		p.consumer.window.settle(d)
		p.consumer.window.tidy()
	}
	var receipt broker.Receipt
	apply := func() { receipt = commit.Apply() }
	finish := func() {
		c.answers.Add(answer{header: h})
		c.committed(receipt)
	}
	if !commit.Blocks() {
		apply()
		finish()
	} else {
		c.gate.Await(apply, finish)
	}
	return errLater
}
