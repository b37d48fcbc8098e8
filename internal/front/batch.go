package front

import "github.com/leveretmq/leveret/internal/broker"

// LargeMessage is the size from which storing a message would hold up the loop.
const LargeMessage = 1 << 20

// Commit ends the batch, if there is one. It follows every read by itself. A front end also calls it
// when Worker.MustCommit says so, and before a command that must see the effect of what came before it.
func (c *Conn) Commit() {
	if !c.Worker.Idle() {
		receipt := c.Worker.Commit()
		c.storing = receipt.At != 0
		c.Committed(receipt)
	} else if c.uncommitted {
		c.Committed(broker.Receipt{})
	}
}

// ExpectCommit has the next Commit call BatchDone, even if the broker has been given nothing.
func (c *Conn) ExpectCommit() { c.uncommitted = true }

// Committed is the end of Commit, for a batch that was stored in another way, such as a transaction.
// The receipt covers all that has been added to the connection's Confirms since the last.
func (c *Conn) Committed(receipt broker.Receipt) {
	c.uncommitted = false
	c.closeBatches(receipt)
	c.protocol.BatchDone(receipt.Err)
	if receipt.Wait != nil && c.Running() {
		c.Await(receipt.Wait, nil)
	}
}

// PublishOffLoop is for a message that would hold up the loop. It commits the batch, and awaits store, which publishes and
// commits with a Worker of its own. Back on the loop, stored adds the message to its Confirms, or reports its failure.
// The message lies in lent, which must stay as it is until then.
func (c *Conn) PublishOffLoop(lent []byte, store func(*broker.Worker) broker.Receipt, stored func()) {
	c.Commit()
	if !c.Running() {
		return
	}
	var receipt broker.Receipt
	c.Await(func() { receipt = c.Broker.Store(lent, store) }, func() {
		stored()
		c.Committed(receipt)
	})
}

// awaitDisk comes before a read. It holds a connection that is storing messages if the disk is behind, and reports
// whether it did. Holding it only after its next batch would let many publishers fill the segment, and so block the loop.
func (c *Conn) awaitDisk() bool {
	if !c.storing || c.Ended() {
		return false
	}
	wait := c.Broker.Backpressure()
	if wait == nil {
		return false
	}
	c.storing = false
	c.Await(wait, nil)
	return true
}
