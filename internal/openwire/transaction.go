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
	acks    broker.Acks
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
		t.promises = slices.DeleteFunc(t.promises, func(p promise) bool { return p.consumer == k })
		if len(t.promises) < before {
			t.failure = cmp.Or(t.failure, errUnmatched)
		}
	}
}

// entry returns nil if the message has expired since.
func (p promise) entry() *dispatched {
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
	defer c.retire(t)
	t.withdrawPromises()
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

func (c *connection) retire(t *transaction) {
	*t = transaction{session: t.session, acks: t.acks}
	if len(c.spare) < maxSpare {
		c.spare = append(c.spare, t)
	} else {
		t.session.Close(c.Worker)
	}
}

// withdrawPromises leaves the messages with their consumers, for the client delivers them again by itself.
func (t *transaction) withdrawPromises() {
	for _, p := range t.promises {
		if d := p.entry(); d != nil {
			d.promised = false
		}
	}
}

func (t *transaction) keepPromises() {
	for _, p := range t.promises {
		if d := p.entry(); d != nil {
			p.consumer.window.settle(d)
			p.consumer.window.tidy()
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
	for _, p := range t.promises {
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
		t.withdrawPromises()
	} else {
		t.keepPromises()
	}
	c.retire(t)
	return receipt
}
