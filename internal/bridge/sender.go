package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
)

const (
	// A sender publishes no more while it has this many messages, or memoryLimit bytes, unconfirmed.
	maxUnconfirmed = math.MaxUint16
	// The pause before a nacked message is offered again doubles between these.
	firstRetry, longestRetry = 5 * time.Millisecond, time.Second
	// An exchange gives a copy of each offer to those of its queues that have room. So there the pause goes on growing,
	// as a share of the time for which the target has refused.
	exchangeRetryShare, longestExchangeRetry = 10, time.Minute
	// singlyAfterNack is how many messages go one by one after a nack, so that none overtakes another while the target is nearly full.
	singlyAfterNack = 100
	// maxSetAside bounds the messages that others may pass. Beyond it, the fault is unlikely to be in the messages.
	maxSetAside = 16
	// The pause before those are offered again doubles between these.
	firstRecall, longestRecall = time.Second, time.Minute
)

var (
	errNacked = errors.New("it sent basic.nack, as when a queue is at its length limit")
	errNoRoom = errors.New("a queue is at its length limit")
)

// sender is a relay's side of its target. It offers each message, in order, until the target confirms it.
//
// A target that closes the channel does not say at which message, so those that were on their way then go one by one.
// One that is at fault in itself, as by its size, is set aside, and the others pass it.
type sender struct {
	// end has no Conn while the target is away, and failure then says why, unless that was a refusal.
	end
	failure      error
	open         func(context.Context) (end, error)
	longestPause time.Duration
	// eager says that a message is acknowledged as soon as it is sent, and never sent again.
	eager  bool
	spool  *spool
	settle func(p *heldMessage, taken bool)
	// rewrite, if set, makes a delivery into a publish, and reports whether it is to be sent. It must not write into the slices.
	rewrite func(*client.Message) bool
	// mandatory, if set, says whether it is a failure for a publish to have no route.
	mandatory func(*client.Message) bool
	// hasRoom, if set, says whether the target could take a publish behind those that are on their way. If not, it is not offered.
	hasRoom func(*client.Message) bool

	waiting, nacked, aside []*heldMessage
	unconfirmed            []*heldMessage // published; nil once answered
	answers                uint64         // the number of the publish before unconfirmed[0]
	unconfirmedBytes       int            // the size of those messages
	publish                client.Message

	singly int  // how many more must go one by one
	alone  bool // the last publish must be answered before the next
	strict bool // nothing is set aside until the target has taken a message
	// fullSince is when the target began to nack messages or lack room, or zero if it has taken one since.
	fullSince  time.Time
	toExchange bool // the last publish was not to the default exchange
	// refusal is the latest. It stands while any of the refused messages does.
	refusal *string
	refused int

	retryPause, reopenPause, recallPause time.Duration
	resume, recall                       <-chan time.Time
	opened                               chan dialResult
	life                                 context.Context
	endLife                              context.CancelFunc
}

type dialResult struct {
	end
	err error
}

func (o *sender) start(ctx context.Context) error {
	first := o.connect(ctx)
	if first.err == nil {
		o.end = first.end
		o.life, o.endLife = context.WithCancel(context.WithoutCancel(ctx))
	}
	return first.err
}

func (o *sender) connect(ctx context.Context) dialResult {
	target, err := o.open(ctx)
	if err != nil {
		return dialResult{err: err}
	}
	if err := target.Call(ctx, frame.ConfirmSelect{}); err != nil {
		target.Close()
		return dialResult{err: target.wrapError(err)}
	}
	return dialResult{end: target}
}

// reopen connects in the background, and sends the result to opened.
func (o *sender) reopen() {
	o.reopenPause = doubled(o.reopenPause, firstPause, o.longestPause)
	opened, pause := make(chan dialResult, 1), o.reopenPause
	o.opened = opened
	go func() {
		if sleep(o.life, jitter(pause)) {
			opened <- o.connect(o.life)
		} else {
			opened <- dialResult{err: o.life.Err()}
		}
	}()
}

func (o *sender) close() {
	o.endLife()
	if o.opened != nil {
		o.end = (<-o.opened).end
	}
	if o.Conn != nil {
		o.Close()
	}
}

// drained says that it has nothing to do, but for what is set aside.
func (o *sender) drained() bool { return len(o.waiting)+len(o.unconfirmed)+len(o.nacked) == 0 }

func (o *sender) empty() bool { return o.drained() && len(o.aside) == 0 }

// stalled says that it can do nothing for now.
func (o *sender) stalled() bool { return o.Conn == nil || o.resume != nil }

func (o *sender) troubled() bool { return o.refused > 0 || o.Conn == nil }

// trouble says what is wrong, if it is troubled.
func (o *sender) trouble() error {
	if o.refusal != nil {
		return errors.New(*o.refusal)
	}
	return o.failure
}

func (o *sender) mayPublish(p *heldMessage) bool {
	if o.stalled() || len(o.nacked) > 0 {
		return false
	}
	return len(o.unconfirmed) == 0 || !o.alone && !p.suspect && o.unconfirmedBytes < memoryLimit && len(o.unconfirmed) < maxUnconfirmed
}

func (o *sender) send() error {
	for len(o.waiting) > 0 && o.mayPublish(o.waiting[0]) {
		p := o.waiting[0]
		if err := o.spool.load(p); err != nil {
			return err
		}
		o.publish = p.Message
		wanted := o.rewrite == nil || o.rewrite(&o.publish)
		if wanted && o.hasRoom != nil && !o.hasRoom(&o.publish) {
			if len(o.unconfirmed) == 0 {
				o.backOff(p, errNoRoom, false)
			}
			break
		}
		o.waiting[0] = nil
		o.waiting = o.waiting[1:]
		if !wanted {
			o.settle(p, false)
			continue
		}
		o.toExchange = len(o.publish.Exchange) > 0
		o.Publish(&o.publish, o.mandatory != nil && o.mandatory(&o.publish))
		o.unconfirmed = append(o.unconfirmed, p)
		o.unconfirmedBytes += p.size()
		o.alone = p.suspect || o.singly > 0
		p.settled = o.eager
	}
	o.publish = client.Message{}
	return nil
}

func (o *sender) handleConfirms() {
	for _, c := range o.TakeConfirms() {
		if c.Number <= o.answers || c.Number-o.answers > uint64(len(o.unconfirmed)) {
			continue
		}
		answered := o.unconfirmed[:c.Number-o.answers]
		if !c.Multiple {
			answered = answered[len(answered)-1:]
		}
		for _, p := range answered {
			if p != nil {
				o.answer(p, c.Taken)
			}
		}
		clear(answered)
		for len(o.unconfirmed) > 0 && o.unconfirmed[0] == nil {
			o.unconfirmed = o.unconfirmed[1:]
			o.answers++
		}
	}
	if len(o.nacked) > 0 && len(o.unconfirmed) == 0 {
		o.putBack(o.nacked)
		o.backOff(o.nacked[0], errNacked, o.toExchange)
		o.nacked = nil
		o.singly = singlyAfterNack
	}
}

// backOff pauses for a target that is full. copied says that the offer may have reached some of its queues.
func (o *sender) backOff(p *heldMessage, why error, copied bool) {
	o.noteRefusal(p, why)
	if o.fullSince.IsZero() {
		o.fullSince = time.Now()
	}
	o.retryPause = nextRetry(o.retryPause, time.Since(o.fullSince), copied)
	o.resume = time.After(o.retryPause)
}

func nextRetry(last, fullFor time.Duration, copied bool) time.Duration {
	longest := longestRetry
	if copied {
		longest = min(max(fullFor/exchangeRetryShare, longestRetry), longestExchangeRetry)
	}
	return doubled(last, firstRetry, longest)
}

func doubled(pause, first, longest time.Duration) time.Duration {
	return min(max(2*pause, first), longest)
}

func (o *sender) answer(p *heldMessage, taken bool) {
	o.unconfirmedBytes -= p.size()
	if !taken && !o.eager {
		o.nacked = append(o.nacked, p)
		return
	}
	o.singly = max(o.singly-1, 0)
	o.strict = false
	o.retryPause, o.reopenPause, o.fullSince = 0, 0, time.Time{}
	if p.refused {
		o.refused--
	}
	if o.refused == 0 {
		o.refusal, o.recallPause = nil, 0
	}
	o.settle(p, taken)
}

// roomNeeded returns how many messages and bytes the target must have room for, if it is to take one more.
func (o *sender) roomNeeded(m *client.Message) (count int, bytes int64) {
	return len(o.unconfirmed) + 1, int64(o.unconfirmedBytes + len(m.Body))
}

// putBack sorts messages, and has them wait in their old places.
func (o *sender) putBack(messages []*heldMessage) {
	byTag := func(a, b *heldMessage) int { return cmp.Compare(a.Tag, b.Tag) }
	slices.SortFunc(messages, byTag)
	o.waiting = slices.Concat(messages, o.waiting)
	slices.SortFunc(o.waiting, byTag)
}

func (o *sender) noteRefusal(p *heldMessage, why error) {
	if !p.refused {
		p.refused = true
		o.refused++
	}
	text := fmt.Sprintf("%v refuses %s: %v", o.address, describe(&p.Message), why)
	o.refusal = &text
}

// describe tells an operator which message to look for at the source.
func describe(m *client.Message) string {
	id := ""
	var p frame.Properties
	if p.Decode(m.Properties) == nil && len(p.MessageID) > 0 {
		id = fmt.Sprintf(", id %q", p.MessageID)
	}
	return fmt.Sprintf("a message (%d bytes, exchange %q, routing key %q%s)", len(m.Body), m.Exchange, m.RoutingKey, id)
}

// disconnect closes the connection and puts back what was unconfirmed. It returns the reason, and whether that was one of the messages.
func (o *sender) disconnect() (refused bool, err error) {
	o.Close()
	o.handleConfirms()
	why := o.Err()
	unanswered := slices.DeleteFunc(o.unconfirmed, func(p *heldMessage) bool { return p == nil })
	o.putBack(o.nacked)
	o.Conn = nil
	o.unconfirmed = nil
	o.nacked = nil
	o.answers = 0
	o.unconfirmedBytes = 0
	switch {
	case o.eager:
		for _, p := range unanswered {
			o.settle(p, false)
		}
		return false, o.wrapError(why)
	case len(unanswered) == 0 || !refusesMessage(why):
		o.putBack(unanswered)
		return false, o.wrapError(why)
	}
	for _, p := range unanswered {
		p.suspect = true
	}
	if len(unanswered) == 1 {
		o.noteRefusal(unanswered[0], why)
	}
	if len(unanswered) == 1 && blamesMessage(why) && !o.strict {
		o.setAside(unanswered[0])
	} else {
		o.putBack(unanswered)
	}
	return true, o.wrapError(why)
}

// blamesMessage reports whether the target objects to a message itself, and so may well take the next.
func blamesMessage(err error) bool {
	return client.Refused(err, frame.PreconditionFailed) || client.Refused(err, frame.FrameError)
}

func refusesMessage(err error) bool {
	return blamesMessage(err) || client.Refused(err, frame.AccessRefused) || client.Refused(err, frame.NotFound) || errors.Is(err, client.ErrReturned)
}

func (o *sender) setAside(p *heldMessage) {
	o.aside = append(o.aside, p)
	o.reopenPause = 0
	if len(o.aside) > maxSetAside {
		o.strict = true
		o.recallAside()
	} else if o.recall == nil {
		o.recallPause = doubled(o.recallPause, firstRecall, longestRecall)
		o.recall = time.After(o.recallPause)
	}
}

func (o *sender) recallAside() {
	o.putBack(o.aside)
	o.aside = nil
	o.recall = nil
}

func always(*client.Message) bool { return true }
