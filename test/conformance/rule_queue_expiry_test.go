package conformance_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// awaitQueueExpiry waits for a queue to go.
// It looks by publishing, because a passive declare would renew the queue.
func awaitQueueExpiry(t *testing.T, ch *target.Chan, queue string) {
	t.Helper()
	target.Eventually(t, queue+" to expire", func() bool {
		return offerMessage(t, ch, "", queue, textMessage("still there?")).returned
	})
}

func TestUnusedQueueExpiresWithoutDeadLetters(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, dead := queueWithDeadLetters(ch, amqp.Table{"x-expires": 200})
	awaitQueueExpiry(t, ch, queue)
	expectQueued(t, ch, dead)
	_, _ = ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	ch.ExpectClose(amqp.NotFound, notFoundText(t, "queue", queue))
}

// The uses share one wait: each queue must outlive a witness that is younger
// and has a longer lease, and then expire once left alone.
//
// If the machine stalls for a whole lease, the broker is right to delete a queue.
// Only then is the attempt repeated, with twice the lease.
func TestUseRenewsQueue(t *testing.T) {
	t.Parallel()
	for lease := 1500 * time.Millisecond; lease < target.Patience; lease *= 2 {
		ch := target.Open(t)
		u := &queueUser{ch: ch.Conn.Open(), args: amqp.Table{"x-expires": lease.Milliseconds()}, lastRound: time.Now()}
		err := u.start(t)
		witness := ch.Queue(amqp.Table{"x-expires": lease.Milliseconds() + 200})
		target.Eventually(t, witness+" to expire", func() bool {
			expired := offerMessage(t, ch, "", witness, textMessage("still there?")).returned
			if err == nil {
				err = u.useAll()
			}
			return expired || err != nil
		})
		if err == nil {
			err = u.checkConsumer()
		}
		if err != nil && u.longestGap >= lease {
			t.Logf("up to %v passed between two uses, with a lease of %v: %v", u.longestGap, lease, err)
			continue
		}
		target.Must(t, err)

		target.Must(t, u.ch.Close())
		for _, queue := range []string{u.consumed, u.declared, u.inspected, u.polled} {
			awaitQueueExpiry(t, ch, queue)
		}
		return
	}
	t.Fatal("the machine stalled for a whole lease in every attempt")
}

// queueUser keeps four queues alive, each by another kind of use. Its methods return an error if one has expired.
type queueUser struct {
	ch                                    *target.Chan
	args                                  amqp.Table
	consumed, declared, inspected, polled string

	lastRound time.Time // when the last round of uses began
	// longestGap runs from the start of one round to the end of the next, so the broker cannot have seen a longer one.
	longestGap time.Duration
}

func (u *queueUser) endRound(began time.Time) {
	u.longestGap = max(u.longestGap, time.Since(u.lastRound))
	u.lastRound = began
}

func (u *queueUser) start(t *testing.T) error {
	defer u.endRound(time.Now())
	u.consumed, u.declared, u.inspected, u.polled = u.ch.Queue(u.args), u.ch.Queue(u.args), u.ch.Queue(u.args), u.ch.Queue(u.args)
	// A redeclare would make an expired queue anew, and only the loss of this message would show it.
	offerMessage(t, u.ch, "", u.declared, textMessage("m"))
	_, err := u.ch.Consume(u.consumed, "", true, false, false, false, nil)
	return err
}

func (u *queueUser) useAll() error {
	defer u.endRound(time.Now())
	state, err := u.ch.QueueDeclare(u.declared, true, false, false, false, u.args)
	if err == nil && state.Messages != 1 {
		err = fmt.Errorf("the redeclared queue has %d messages, want 1", state.Messages)
	}
	_, inspectErr := u.ch.QueueDeclarePassive(u.inspected, false, false, false, false, nil)
	_, _, pollErr := u.ch.Get(u.polled, true)
	return errors.Join(err, inspectErr, pollErr)
}

func (u *queueUser) checkConsumer() error {
	state, err := u.ch.QueueDeclarePassive(u.consumed, false, false, false, false, nil)
	if err == nil && state.Consumers != 1 {
		err = fmt.Errorf("the consumed queue has %d consumers, want 1", state.Consumers)
	}
	return err
}
