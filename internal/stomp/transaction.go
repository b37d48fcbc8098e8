package stomp

import (
	"errors"

	"github.com/leveretmq/leveret/internal/broker"
)

const (
	// MaxTransactions bounds those that one connection has open.
	MaxTransactions = 1024
	// maxDeferred bounds the bytes of their ids, acknowledgements and receipts. The broker bounds their messages.
	maxDeferred      = 64 << 20
	deferredOverhead = 32
)

// transaction publishes through a session of its own, since a connection may have many open.
type transaction struct {
	session     *broker.Session
	settlements []settlement
	receipts    [][]byte // of its SENDs, which are not stored until it commits
	charged     int
}

func (c *connection) newTransaction() *transaction {
	t := &transaction{session: c.Client.NewSession(&c.dispatcher)}
	t.session.BeginTransactions()
	return t
}

// transactionOf returns nil for a frame that names none.
func (c *connection) transactionOf(f *Frame) (*transaction, error) {
	id, named := f.Get("transaction")
	if !named {
		return nil, nil
	}
	if t := c.transactions[string(id)]; t != nil {
		return t, nil
	}
	return nil, problemf("Bad transaction", "Invalid transaction identifier: %q\n", id)
}

func transactionID(f *Frame) (string, error) {
	id, _ := f.Get("transaction")
	if len(id) == 0 {
		return "", problemf("Missing transaction", "%q must include a 'transaction' header\n", f.Command)
	}
	return string(id), nil
}

func (c *connection) charge(t *transaction, bytes int) error {
	t.charged, c.deferredBytes = t.charged+bytes, c.deferredBytes+bytes
	if c.deferredBytes > maxDeferred {
		return fatalf("Bad transaction", "Open transactions hold more than the limit of %d bytes of acknowledgements and receipts\n", maxDeferred)
	}
	return nil
}

func (c *connection) deferReceipt(t *transaction, f *Frame) error {
	if receipt := receiptOf(f); receipt != nil {
		t.receipts = append(t.receipts, receipt)
		if err := c.charge(t, len(receipt)+deferredOverhead); err != nil {
			return err
		}
	}
	return errAnswered
}

func (c *connection) begin(f *Frame) error {
	id, err := transactionID(f)
	switch {
	case err != nil:
		return err
	case c.transactions[id] != nil:
		return problemf("Bad transaction", "Transaction %q is already open\n", id)
	case len(c.transactions) == MaxTransactions:
		return problemf("Bad transaction", "The limit of %d open transactions is reached\n", MaxTransactions)
	case c.transactions == nil:
		c.transactions = map[string]*transaction{}
	}
	c.transactions[id] = c.newTransaction()
	return c.charge(c.transactions[id], len(id))
}

// closeTransaction takes out the transaction that a COMMIT or an ABORT names.
func (c *connection) closeTransaction(f *Frame) (*transaction, error) {
	id, err := transactionID(f)
	if err != nil {
		return nil, err
	}
	t, err := c.transactionOf(f)
	if err == nil {
		delete(c.transactions, id)
		c.deferredBytes -= t.charged
	}
	return t, err
}

func (c *connection) abort(f *Frame) error {
	t, err := c.closeTransaction(f)
	if err == nil {
		t.session.Close(c.Worker)
	}
	return err
}

func (c *connection) commitTransaction(f *Frame) error {
	t, err := c.closeTransaction(f)
	if err != nil {
		return err
	}
	return c.apply(t, f)
}

// apply stores a transaction as one group, and then answers its SENDs and the frame that ended it. The batch must be empty.
func (c *connection) apply(t *transaction, f *Frame) error {
	commit, err := c.assemble(t)
	if err != nil {
		return err
	}
	receipts := append(t.receipts, receiptOf(f))
	loneSend := string(f.Command) == "SEND"
	if !loneSend {
		commit = commit.AllOrNothing() // a refusal ends the connection, which requeues what it had settled
	}
	var outcome broker.Receipt
	job := func() { outcome = commit.Apply() }
	answer := func() {
		if loneSend && errors.Is(outcome.Err, broker.ErrPartialCommit) { // it is refused as a small one would be
			outcome.Err, outcome.Refused = nil, []broker.Refusal{{Token: c.replies.NextToken()}}
		}
		for _, receipt := range receipts {
			c.addReceipt(receipt)
		}
		c.Committed(outcome)
	}
	if commit.Blocks() {
		c.Await(job, answer)
	} else {
		job()
		answer()
	}
	return errAnswered
}

// assemble closes a transaction's session. If one of its acknowledgements is bad, nothing of it is left.
func (c *connection) assemble(t *transaction) (commit broker.Commit, err error) {
	defer t.session.Close(c.Worker)
	c.session.BeginTransactions()
	defer c.session.EndTransactions()
	for _, s := range t.settlements {
		if err := c.applySettlement(s); err != nil {
			return commit, err
		}
	}
	// Neither can fail, for both sessions are transactional.
	commit, _ = t.session.EndTransaction()
	settled, _ := c.session.EndTransaction()
	commit.Absorb(settled)
	return commit, nil
}
