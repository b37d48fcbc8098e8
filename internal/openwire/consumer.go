package openwire

import (
	"bytes"
	"strconv"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/openwire/codec"
	"github.com/leveretmq/leveret/internal/selector"
)

// consumer is a JMS MessageConsumer or QueueBrowser. It has a session of its own, unless it reads advisories.
type consumer struct {
	conn        *connection
	id          codec.ID
	destination codec.Destination
	queue       string
	noLocal     bool

	dispatcher front.Dispatcher
	session    *broker.Session
	source     *broker.Consumer // or else
	browser    *broker.Browser
	// origin is the producer of the ids that we give to its messages.
	origin []byte

	prefetch int
	credit   int // granted, and not yet seen used
	window   window
	unwanted []uint64 // the tags that noLocal has dropped in this run
	pull     pull

	runs             uint8
	touched, waiting bool
	// ended says that no more messages come, and closed that the client has let go too.
	ended, closed bool
}

func (c *connection) addConsumer(h codec.Header, m *codec.ConsumerInfo) error {
	id := objectID{m.Consumer.Session, m.Consumer.Value}
	if err := c.checkOwn(m.Consumer); err != nil || c.consumers[id] != nil { // failover may send the command twice
		return err
	}
	if len(c.consumers) >= maxObjects {
		return tooMany("consumers")
	}
	if err := checkParts(m.Destination); err != nil {
		return err
	}
	filter, err := message.ParseSelector(string(codec.ToUTF8(m.Selector)))
	if err != nil {
		return invalidSelector.errorf("%v", err)
	}
	k := &consumer{
		conn: c, id: codec.ID{Connection: []byte(c.id), Session: id.session, Value: id.value},
		destination: codec.Destination{Type: m.Destination.Type, Name: bytes.Clone(m.Destination.Name)},
		noLocal:     m.NoLocal && m.Destination.IsTopic(), prefetch: max(int(m.Prefetch), 0),
	}
	k.dispatcher.Open(&c.Conn, k)
	if isAdvisory(m.Destination) {
		if len(c.advisories.consumers) >= maxAdvisoryConsumers {
			return resourceAllocation.errorf("a connection may have at most %d consumers of advisories", maxAdvisoryConsumers)
		}
		c.consumers[id] = k
		c.watch(k)
		return nil
	}
	if m.Destination.IsTopic() {
		k.queue, err = c.subscribe(m, filter)
		filter = nil // the queue applies it
	} else {
		k.queue, err = c.queueOf(m.Destination)
	}
	if err == nil {
		err = k.start(m, filter)
	}
	if err != nil {
		return err
	}
	c.consumers[id] = k
	k.replenish()
	k.dispatcher.Run() // ahead of the answer, for a receiveNoWait that follows it
	return c.answerWhenDefined(h)
}

func (c *connection) queueOf(d codec.Destination) (string, error) {
	if isComposite(d) {
		return "", invalidDestination.errorf("consuming from a composite of queues is not supported by this broker")
	}
	_, key, err := address(nil, d)
	if err == nil {
		err = c.ensureQueue(string(key))
	}
	if err == nil {
		err = c.followVirtualTopic(string(key))
	}
	return string(key), err
}

func (k *consumer) start(m *codec.ConsumerInfo, filter *selector.Selector) (err error) {
	c := k.conn
	k.session, err = c.Client.OpenChannel(0, &k.dispatcher)
	if err != nil {
		return err
	}
	if m.Browser {
		k.browser, err = k.session.OpenBrowser(k.queue, filter)
	} else {
		sub := broker.Subscription{
			Queue: k.queue, Tag: c.id + ":" + strconv.FormatInt(k.id.Session, 10) + ":" + strconv.FormatInt(k.id.Value, 10),
			Credited: true, Patient: true, Selector: filter, Preferred: m.Exclusive,
		}
		if m.Priority != 0 {
			sub.Arguments = frame.AppendField(nil, "x-priority", frame.Long(int64(int8(m.Priority))))
		}
		k.source, err = k.session.Consume(c.Worker, sub)
	}
	if err != nil {
		k.session.Close(c.Worker)
		return err
	}
	if q := c.Broker.Queue(c.server.opts.VHost, k.queue); q != nil {
		k.origin = strconv.AppendUint([]byte(c.server.id+"-"), q.Info().ID, 36)
	} else {
		k.origin = []byte(broker.UniqueName(c.server.id))
	}
	return nil
}

func (c *connection) consumer(id codec.ID) (*consumer, error) {
	return c.consumers[objectID{id.Session, id.Value}], c.checkOwn(id)
}

// removeConsumer puts back what a consumer holds. Only what the program has read counts as delivered.
func (c *connection) removeConsumer(id objectID, lastDelivered int64) {
	k, w := c.consumers[id], c.Worker
	if k == nil {
		return
	}
	delete(c.consumers, id)
	k.closed = true
	if k.session == nil {
		c.unwatch(k)
		return
	}
	k.pull.end()
	c.failPendingAcks(k)
	k.dispatcher.Stop()
	// Session.Close counts a delivery for whatever is left.
	if k.source != nil && lastDelivered != codec.LastDeliveredUnknown && lastDelivered != 0 {
		k.session.Grant(w, k.source, -k.credit)
		for _, d := range k.window.live() {
			if !d.settled && (d.read || d.number <= lastDelivered) {
				k.settleTag(d.tag, broker.Requeue)
			} else if !d.settled {
				k.settleTag(d.tag, broker.Release)
			}
		}
		w.Commit()
	}
	k.session.Close(w)
	k.window = window{}
}

// settleTag settles one delivery of the window in the broker.
func (k *consumer) settleTag(tag uint64, outcome broker.Outcome) {
	_ = k.session.Settle(k.conn.Worker, tag, false, outcome) // fails only for an unknown tag
}

func (c *connection) setPrefetch(m *codec.ConsumerControl) error {
	k, err := c.consumer(m.Consumer)
	if err == nil && k != nil && k.session != nil {
		k.prefetch = max(int(m.Prefetch), 0)
		k.replenish()
	}
	return err
}

// replenish grants what the prefetch or a pull allows. The worker's batch must be committed.
func (k *consumer) replenish() {
	wanted := k.prefetch - max(k.window.unread-k.window.unaccounted, 0)
	if k.pull.open {
		wanted = 1
	}
	if wanted <= k.credit || k.ended || k.closed {
		return
	}
	if k.source != nil {
		k.session.Grant(k.conn.Worker, k.source, wanted-k.credit)
	} else {
		k.dispatcher.Wake()
	}
	k.credit = wanted
}

// Dispatch implements front.Source: it delivers what the broker has assigned to the consumer.
func (k *consumer) Dispatch() (done bool) {
	c, w := k.conn, k.conn.Worker
	c.loop.now = c.Now().UnixMilli()
	if k.browser != nil {
		done = k.browse(w)
	} else {
		done = k.session.Deliver(w, k)
	}
	k.runs++
	if k.runs == 0 { // JMS has no consumer timeout, but the session keeps notes for one until it is asked
		k.session.Overdue(c.Now())
	}
	if len(k.unwanted) > 0 {
		for _, tag := range k.unwanted {
			k.settleTag(tag, broker.Ack)
		}
		k.unwanted = k.unwanted[:0]
		w.Commit()
		k.replenish()
	}
	if k.pull.overdue {
		k.giveUpPull()
	}
	return done
}

// browse reports false if the socket has stopped it.
func (k *consumer) browse(w *broker.Worker) bool {
	if k.ended || k.waiting || k.credit == 0 {
		return true
	}
	if k.Congested() {
		return false
	}
	done, wait, err := k.browser.Next(w, func(d *broker.Delivery) bool { return !k.Deliver(nil, d) && k.credit > 0 })
	if err != nil {
		k.conn.sendError(err)
	}
	if done || err != nil {
		k.ended = true
		k.sendNothing()
	} else if wait != nil {
		k.runAfter(wait)
	}
	return k.ended || k.waiting || k.credit == 0
}

func (k *consumer) runAfter(wait func()) {
	k.waiting = true
	k.conn.OffLoop(wait, func() {
		k.waiting = false
		k.dispatcher.Run()
	})
}

// sendNothing ends a browse or a pull.
func (k *consumer) sendNothing() {
	k.pull.end()
	k.conn.send(codec.TypeMessageDispatch, &codec.MessageDispatch{Consumer: k.id, Destination: k.destination})
}

// Congested implements broker.Sink.
func (k *consumer) Congested() bool { return k.conn.Net.Congested() }

// Deliver implements broker.Sink.
func (k *consumer) Deliver(_ *broker.Consumer, d *broker.Delivery) (congested bool) {
	c, o := k.conn, &k.conn.loop.outbound
	k.credit = max(k.credit-1, 0)
	ownID := o.convert(&d.Message, c.loop.now)
	m := &o.dispatch.Message
	if k.noLocal && string(m.ID.Producer.Connection) == c.id {
		k.unwanted = append(k.unwanted, d.Tag)
		return false
	}
	if moved := k.address(m); moved || !ownID {
		// A client under failover takes an id that it has seen for a duplicate, so this one is the message's place in its queue.
		lane := d.Seq.Lane()
		m.ID = codec.MessageID{
			Producer: codec.ID{Connection: k.origin, Value: int64(lane)}, Sequence: int64(d.Seq-lane.First()) + 1,
			Text: codec.ToModified(o.decoded.MessageID),
		}
	}
	if m.ReplyTo.Temporary() {
		c.sendAdvisories()
		c.adviseOfForeign(m.ReplyTo)
	}
	c.lastDispatch++
	m.Producer, m.ID.BrokerSequence, m.FirstOfGroup, m.Redeliveries = m.ID.Producer, c.lastDispatch, d.FirstOfGroup, int32(d.Returns)
	if d.Redelivered {
		m.Redeliveries = max(m.Redeliveries, 1)
	}
	o.dispatch.Consumer, o.dispatch.Destination, o.dispatch.Redeliveries = k.id, m.Destination, m.Redeliveries
	c.send(codec.TypeMessageDispatch, &o.dispatch)
	k.window.add(m, d.Tag)
	m.Content = nil
	k.pull.end()
	return c.Net.Congested()
}

// address makes the message's destination one that the consumer reads, and reports whether it was sent to another.
func (k *consumer) address(m *codec.Message) (moved bool) {
	if k.destination.IsTopic() && m.Destination.IsTopic() ||
		m.Destination.Type == k.destination.Type && bytes.Equal(m.Destination.Name, k.destination.Name) {
		return false
	}
	if m.OriginalDestination.Type == 0 {
		m.OriginalDestination = m.Destination
	}
	m.Destination = k.destination
	return true
}

// Cancelled implements broker.Sink.
func (k *consumer) Cancelled(source *broker.Consumer) {
	k.ended = true
	k.conn.CloseIfFailed(source, func() { // a client never restores a consumer that it has been told to close
		k.conn.sendError(invalidDestination.errorf("the queue '%s' has been deleted, or may no longer be read", k.queue))
		k.conn.send(codec.TypeConsumerControl, &codec.ConsumerControl{Destination: k.destination, Consumer: k.id, Close: true})
	})
}
