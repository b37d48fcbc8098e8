package conformance_test

import (
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// openTx returns a channel in transaction mode on the connection of ch.
func openTx(t *testing.T, ch *target.Chan) *target.Chan {
	t.Helper()
	tx := ch.Conn.Open()
	target.Must(t, tx.Tx())
	return tx
}

func publishInTx(t *testing.T, tx *target.Chan, exchange, key string, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		target.Must(t, tx.Publish(exchange, key, true, false, textMessage(body)))
	}
	// A repeated select changes nothing, and its reply follows the publishes.
	target.Must(t, tx.Tx())
}

func TestTxModeErrors(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		act  func(*target.Chan) error
		text string
	}{
		"commit":   {(*target.Chan).TxCommit, "channel is not transactional"},
		"rollback": {(*target.Chan).TxRollback, "channel is not transactional"},
		"tx after confirm": {
			func(ch *target.Chan) error { return errors.Join(ch.Confirm(false), ch.Tx()) },
			"cannot switch from confirm to tx mode",
		},
		"confirm after tx": {
			func(ch *target.Chan) error { return errors.Join(ch.Tx(), ch.Confirm(false)) },
			"cannot switch from tx to confirm mode",
		},
	} {
		runRule(t, name, func(_ *testing.T, ch *target.Chan) {
			_ = tc.act(ch)
			expectPrecondition(ch, "%s", tc.text)
		})
	}
}

func TestTxPublishes(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		end  func(*target.Chan) error
		want []string
	}{
		"commit":   {(*target.Chan).TxCommit, []string{"a", "b"}},
		"rollback": {func(tx *target.Chan) error { return errors.Join(tx.TxRollback(), tx.TxCommit()) }, nil},
		"close":    {(*target.Chan).Close, nil},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue, tx := ch.Queue(nil), openTx(t, ch)
			publishInTx(t, tx, "", queue, "a", "b")
			target.ExpectBodies(t, tx.Drain(queue))
			target.Must(t, tc.end(tx))
			target.ExpectBodies(t, ch.Drain(queue), tc.want...)
		})
	}
}

func TestTxSettlements(t *testing.T) {
	t.Parallel()
	ack := func(m amqp.Delivery) error { return m.Ack(false) }
	requeue := func(m amqp.Delivery) error { return m.Nack(false, true) }
	discard := func(m amqp.Delivery) error { return m.Reject(false) }
	commit, rollback := (*target.Chan).TxCommit, (*target.Chan).TxRollback
	for name, tc := range map[string]struct {
		settle     func(amqp.Delivery) error
		end        func(*target.Chan) error
		left, dead []string
	}{
		"ack committed":       {ack, commit, nil, nil},
		"ack rolled back":     {ack, rollback, []string{"m"}, nil},
		"ack left open":       {ack, (*target.Chan).Tx, []string{"m"}, nil},
		"requeue committed":   {requeue, commit, []string{"m"}, nil},
		"discard committed":   {discard, commit, nil, []string{"m"}},
		"discard rolled back": {discard, rollback, []string{"m"}, nil},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue, dead := queueWithDeadLetters(ch)
			ch.Fill(queue, "m")
			tx := openTx(t, ch)
			target.Must(t, tc.settle(tx.Take(queue, false)))
			target.ExpectBodies(t, tx.Drain(queue))
			target.Must(t, tc.end(tx))
			target.Must(t, tx.Close())
			expectQueued(t, ch, queue, tc.left...)
			expectQueued(t, ch, dead, tc.dead...)
		})
	}
}

func TestTxRollbackRestoresTheTag(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, tx := ch.Queue(nil), openTx(t, ch)
	ch.Fill(queue, "m")
	msg := tx.Take(queue, false)
	target.Must(t, errors.Join(msg.Ack(false), tx.TxRollback()))
	target.ExpectBodies(t, tx.Drain(queue))
	target.Must(t, errors.Join(msg.Ack(false), tx.Tx()))
	target.Must(t, msg.Ack(false))
	expectPrecondition(tx, "unknown delivery tag 1")
}

func TestTxAckHoldsPrefetchUntilCommit(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, tx := ch.Queue(nil), openTx(t, ch)
	ch.Fill(queue, "a", "b")
	target.Must(t, tx.Qos(1, 0, false))
	deliveries := tx.Subscribe(queue, false, nil)
	target.Must(t, expectDelivered(t, deliveries, "a")[0].Ack(false))
	expectSame(t, "ready before the commit", tx.Inspect(queue).Messages, 1)
	target.Must(t, tx.TxCommit())
	expectDelivered(t, deliveries, "b")
}

func TestTxReturnsAtCommit(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange, tx := ch.Exchange("direct", nil), openTx(t, ch)
	returns := tx.NotifyReturn(make(chan amqp.Return, 2))
	publishInTx(t, tx, exchange, "k", "rolled back")
	target.Must(t, tx.TxRollback())
	publishInTx(t, tx, exchange, "k", "committed")
	expectSame(t, "returns before the commit", len(returns), 0)
	target.Must(t, tx.TxCommit())
	expectSame(t, "returns before commit-ok", len(returns), 1)
	expectSame(t, "body", string((<-returns).Body), "committed")
}

func TestTxRoutesWhenPublishing(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange, tx := ch.Exchange("direct", nil), openTx(t, ch)
	early := queueBoundTo(ch, exchange, "k")
	publishInTx(t, tx, exchange, "k", "m")
	target.Must(t, ch.QueueUnbind(early, "k", exchange, nil))
	late := queueBoundTo(ch, exchange, "k")
	target.Must(t, tx.TxCommit())
	expectQueued(t, ch, early, "m")
	expectQueued(t, ch, late)
}

func TestTxCommitToFullQueue(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, tx := ch.Queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}), openTx(t, ch)
	publishInTx(t, tx, "", queue, "a", "b")
	_ = tx.TxCommit()
	expectPrecondition(tx, "partial tx completion")
	expectQueued(t, ch, queue, "a")
}

func TestTxCommitSkipsADeletedQueue(t *testing.T) {
	t.Parallel()
	target.Differs(t, "RabbitMQ closes the connection with 506 partway through the commit")
	ch := target.Open(t)
	exchange, tx := ch.Exchange("fanout", nil), openTx(t, ch)
	deleted, kept := queueBoundTo(ch, exchange, ""), queueBoundTo(ch, exchange, "")
	publishInTx(t, tx, exchange, "", "m")
	_, err := ch.QueueDelete(deleted, false, false, false)
	target.Must(t, err)
	target.Must(t, tx.TxCommit())
	expectQueued(t, ch, kept, "m")
}
