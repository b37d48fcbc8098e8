package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestMessageExpiresWhereverItStands(t *testing.T) {
	t.Parallel()
	target.Differs(t, "RabbitMQ expires only the message at the head")
	for name, args := range map[string]amqp.Table{
		"classic":  nil,
		"quorum":   quorumArgs(nil),
		"priority": {"x-max-priority": 5},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue, dead := queueWithDeadLetters(ch, args)
			// One commit enqueues them together, so a slow test cannot reorder the deadlines.
			tx := openTx(t, ch)
			for _, msg := range []amqp.Publishing{
				textMessage("head"), expiringMessage("late", "400"), expiringMessage("long", "600000"),
				expiringMessage("a", "20"), expiringMessage("b", "20"), expiringMessage("c", "20"), textMessage("tail"),
			} {
				target.Must(t, tx.Publish("", queue, false, false, msg))
			}
			target.Must(t, tx.TxCommit())
			expectDeadLetters(t, ch, dead, "expired", "a", "b", "c", "late")
			expectQueued(t, ch, queue, "head", "long", "tail")
		})
	}
}

func TestExpiryBehindTheHeadMakesRoom(t *testing.T) {
	t.Parallel()
	target.Differs(t, "RabbitMQ expires only the message at the head")
	ch := target.Open(t)
	queue := ch.Queue(amqp.Table{"x-max-length": 2, "x-max-length-bytes": 2, "x-overflow": "reject-publish"})
	ch.Fill(queue, "a")
	ch.Send("", queue, expiringMessage("b", "1"))
	ch.AwaitDepth(queue, 1)
	ch.Fill(queue, "c")
	expectQueued(t, ch, queue, "a", "c")
}
