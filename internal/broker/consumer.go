package broker

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
)

const timeoutArgument = "x-consumer-timeout"

// MaxConsumers bounds the consumers of one session.
const MaxConsumers = 1<<16 - 1

// Subscription asks for a consumer.
type Subscription struct {
	Queue     string
	Tag       string // empty gets a new one
	AutoAck   bool
	Exclusive bool
	Arguments frame.Table
	// Selector, if not nil, leaves the messages that it does not match for others.
	Selector *selector.Selector
	// Preferred is JMS's exclusive: the oldest such consumer gets everything, and all others stand by.
	Preferred bool
	// Credited starts it with no credit. Only Grant gives any, and each message uses one for good.
	Credited bool
}

// Consumer joins a queue to a session. A session also has one, which never
// subscribes, for each queue from which it holds messages by Get.
type Consumer struct {
	Tag string

	queue      *Queue
	session    *Session
	autoAck    bool
	exclusive  bool
	priority   int64
	prefetch   int
	arguments  frame.Table
	ownTimeout int64 // from its arguments
	// limited says that its messages count toward the session's shared prefetch.
	limited bool
	// waitsForShared says that it gets nothing while that is used up.
	waitsForShared bool
	credited       bool // then the queue's lock guards prefetch

	// interleaves says that its session has another consumer of the same queue. It then
	// takes a turn for each message, so that the client gets them in the queue's order.
	// Only the session sets it, under the queue's lock.
	interleaves bool

	// The queue's lock guards these.
	subscribed bool
	orphaned   bool // its queue has been deleted
	expelled   bool // it is orphaned because its user may no longer read the queue
	moved      bool // it is orphaned because its queue is now served elsewhere
	term       uint64
	hungry     bool // it is in line for its session's shared credit
	enlisted   bool // its session knows that it has work
	prev, next *Consumer
	unsettled  int // assigned, and not yet settled or put back
	backlog    int // bytes assigned, and not yet delivered
	inbox      *[]index.Item
	choice

	// These are the session's.
	outbox   *[]index.Item // an inbox that is being delivered
	sent     int           // of the outbox
	counting bool          // deliveries carry x-delivery-count
	ruled    bool          // its queue has arguments or a policy
	traced   bool
	timeout  int64
	slot     uint32 // in the ledger, while inLedger is above zero
	inLedger int
	tapping
}

var inboxes = sync.Pool{New: func() any { return new([]index.Item) }}

func (c *Consumer) hasCredit() bool { return c.unsettled < c.prefetch && c.backlog < inboxBytes }

func (c *Consumer) claimCredit() bool {
	if !c.hasCredit() || ((c.limited || c.waitsForShared && c.session.shared.Load() != 0) && !c.session.claimShared(c)) {
		return false
	}
	c.unsettled++
	return true
}

func (c *Consumer) returnCredit(count int) {
	c.unsettled -= count
	if c.limited {
		c.session.returnShared(count)
	}
}

func (c *Consumer) assign(item *index.Item) {
	if c.inbox == nil {
		c.inbox = inboxes.Get().(*[]index.Item)
		c.enlist()
	} else if c.interleaves {
		c.enlist()
	}
	*c.inbox = append(*c.inbox, index.Item{})
	to := &(*c.inbox)[len(*c.inbox)-1] // field by field, for a wide copy would stall on the narrow stores just made
	to.Seq, to.Segment, to.Offset, to.Size = item.Seq, item.Segment, item.Offset, item.Size
	to.Returns, to.Redelivered, to.Fresh = item.Returns, item.Redelivered, item.Fresh
	c.backlog += int(item.Size) + deliveryOverhead
}

// assignRun follows assign, for a consumer that is alone in its rotation and has only its own limits.
func (c *Consumer) assignRun(now int64) {
	items, spent := c.queue.Index.TakeRun(now, *c.inbox, c.prefetch-c.unsettled, inboxBytes-c.backlog, deliveryOverhead)
	count := len(items) - len(*c.inbox)
	*c.inbox, c.unsettled, c.backlog = items, c.unsettled+count, c.backlog+spent
	if c.limited {
		c.session.sharedUsed.Add(int64(count))
	}
}

func (c *Consumer) enlist() {
	if !c.enlisted || c.interleaves {
		c.enlisted = true
		c.session.enlist(c)
	}
}

// interleave switches to one turn for each message, starting with those that the consumer has been assigned already.
func (c *Consumer) interleave() {
	if c.interleaves {
		return
	}
	c.interleaves = true
	for _, box := range []*[]index.Item{c.outbox, c.inbox} {
		if box != nil {
			for range *box {
				c.enlist()
			}
		}
	}
}

// Consume starts a consumer. Its messages come through Deliver, never during this call.
func (s *Session) Consume(w *Worker, sub Subscription) (*Consumer, error) {
	defer w.finish()
	if s.consumers[sub.Tag] != nil {
		return nil, amqperr.Errorf(frame.NotAllowed, "attempt to reuse consumer tag '%s'", sub.Tag)
	}
	if len(s.consumers) >= MaxConsumers {
		return nil, amqperr.Errorf(frame.NotAllowed, "reached maximum (%d) of consumers per channel", MaxConsumers)
	}
	find := s.client.readableQueue
	if sub.Queue == replyName {
		find = func(string) (*Queue, error) { return s.openReplyQueue(sub) }
	}
	q, err := find(sub.Queue)
	if err != nil {
		return nil, err
	}
	c, err := s.newConsumer(q, sub)
	if err != nil {
		return nil, err
	}
	err = q.subscribe(w, c)
	if errors.Is(err, errMoved) {
		err = s.subscribeRemote(c)
	}
	if err != nil {
		return nil, q.missingIf(err)
	}
	s.list(c)
	if q != s.replies { // a revocation since the first check has not found it on the queue
		if err := s.client.CheckQueueAccess(Read, sub.Queue); err != nil {
			s.Cancel(w, c.Tag)
			return nil, err
		}
	}
	return c, nil
}

func (s *Session) list(c *Consumer) {
	if s.consumers == nil {
		s.consumers = map[string]*Consumer{}
	}
	s.consumers[c.Tag] = c
	s.gauges.consumers.Add(1)
}

func (s *Session) newConsumer(q *Queue, sub Subscription) (*Consumer, error) {
	if q.quorum && s.shared.Load() > 0 {
		return nil, amqperr.Errorf(frame.NotImplemented, "%s does not support global qos", q)
	}
	if sub.Tag == "" {
		sub.Tag = UniqueName("amq.ctag-")
	}
	c := &Consumer{
		Tag: sub.Tag, queue: q, session: s, autoAck: sub.AutoAck, exclusive: sub.Exclusive && !q.quorum,
		prefetch: math.MaxInt, limited: !sub.AutoAck, waitsForShared: q != s.replies,
	}
	if s.prefetch > 0 && !sub.AutoAck {
		c.prefetch = s.prefetch
	}
	c.selector, c.preferred, c.credited = sub.Selector, sub.Preferred, sub.Credited
	if c.credited {
		c.prefetch = 0
	}
	if q == s.replies {
		return c, nil
	}
	return c, c.parseArguments(sub.Arguments)
}

func (c *Consumer) parseArguments(arguments frame.Table) error {
	q := c.queue
	c.arguments = slices.Clone(arguments)
	for key, value := range arguments.All() {
		var why string
		switch string(key) {
		case "x-priority":
			why = integer(math.MinInt64, math.MaxInt64)(value)
			c.priority, _ = value.Int()
		case timeoutArgument:
			why = integer(1, message.MaxTTL)(value)
			c.ownTimeout, _ = value.Int()
		case SelectorArgument:
			why, c.selector = validSelector(value), selectorOf(value)
		case "x-stream-offset", "x-stream-filter", "x-stream-match-unfiltered":
			return foreignArgument(q.name(), string(key), q.quorum)
		}
		if why != "" {
			return invalidArgument(q.name(), string(key), why)
		}
	}
	return nil
}

func (q *Queue) subscribe(w *Worker, c *Consumer) error {
	q.Lock()
	defer q.unlock(w)
	if q.deleted || q.condemned {
		return errAgain
	}
	if !q.serves() {
		return errMoved
	}
	if len(q.consumers) > 0 && (c.exclusive || q.consumers[0].exclusive) || c.exclusive && q.rules.singleActive {
		return amqperr.Errorf(frame.AccessRefused, "%s in exclusive use", q)
	}
	for _, other := range c.session.consumers {
		if other.queue == q {
			other.interleave()
			c.interleave()
			break // any others interleave already
		}
	}
	c.subscribed, c.term = true, q.term
	q.consumers = append(q.consumers, c)
	q.joinSieve(c)
	q.unpark(c)
	q.elect()
	return nil
}

// learnRules needs the queue's lock. It copies what the session must know of the queue without that.
func (c *Consumer) learnRules() {
	q := c.queue
	c.counting, c.ruled, c.timeout = q.rules.countsDeliveries(), q.rules != plainRules, q.timeoutFor(c)
	c.traced = q.vhost.settings.Load().tracing && !c.session.shadow
}

func (q *Queue) timeoutFor(c *Consumer) int64 {
	return cmp.Or(c.ownTimeout, q.rules.consumerTimeout, q.vhost.broker.opts.ConsumerTimeout.Milliseconds())
}

// Cancel ends a consumer. What it has been delivered stays unacknowledged. An unknown tag is no error.
func (s *Session) Cancel(w *Worker, tag string) {
	if c := s.consumers[tag]; c != nil {
		s.withdraw(w, c)
		s.dismiss(w, c)
		w.finish()
	}
}

// withdraw takes a consumer off its queue, which it pauses until dismiss.
// Messages that come back meanwhile then go out again in their order.
func (s *Session) withdraw(w *Worker, c *Consumer) {
	q := c.queue
	q.Lock()
	defer q.unlock(w)
	q.paused++
	q.park(c)
	c.subscribed, q.usedAt = false, w.now
	if i := slices.Index(q.consumers, c); i >= 0 {
		q.consumers = slices.Delete(q.consumers, i, i+1)
	}
	if q.active == c {
		q.active = nil
	}
	q.elect()
	c.putBackUndelivered()
	if !c.expelled && !c.stale() {
		q.leaveSieve(c)
	}
	q.trim(w)
}

// putBackUndelivered needs the queue's lock.
func (c *Consumer) putBackUndelivered() {
	for _, box := range []*[]index.Item{c.outbox, c.inbox} {
		if box == nil {
			continue
		}
		items := *box
		if box == c.outbox {
			items = items[c.sent:]
		}
		for i := 0; i < len(items) && !c.stale(); i++ {
			c.queue.putBack(items[i].Seq, items[i].Size)
		}
		c.returnCredit(len(items))
		recycle(box)
	}
	c.outbox, c.inbox, c.sent, c.backlog, c.opening = nil, nil, 0, 0, nil
}

func recycle(box *[]index.Item) {
	*box = (*box)[:0]
	inboxes.Put(box)
}

func (q *Queue) putBack(seq index.Seq, size uint32) {
	if q.deleted {
		q.settle(seq, size)
	} else {
		q.Index.Requeue(seq, size)
	}
}

func (s *Session) dismiss(w *Worker, c *Consumer) {
	q := c.queue
	s.forget(c)
	if s.replies == q {
		s.replies = nil
	}
	q.Lock()
	q.paused--
	unused := q.def.AutoDelete && len(q.consumers) == 0 && !c.stale()
	q.unlock(w)
	// A stop of the broker is not the consumers leaving, so it must not take a durable queue with it.
	if unused && !s.client.vhost.broker.interrupted() {
		q.vhost.mu.Lock()
		defer q.vhost.mu.Unlock()
		q.vhost.discardQueue(q, func() bool { return len(q.consumers) == 0 })
	}
}
