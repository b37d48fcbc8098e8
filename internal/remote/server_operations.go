package remote

import (
	"cmp"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/selector"
	"github.com/leveretmq/leveret/internal/wire"
)

// call is a request that is being served, with what it names.
type call struct {
	request
	server  *server
	hosted  broker.Hosted
	replica Replica // hosted, if it is one
	session *proxySession
	// after, if a handler sets it, puts off a successful reply until it is over.
	after *queue.Future
}

// handler says how an op is served.
type handler struct {
	needsQueue, needsSession bool
	// inOrder has it carried out at once, under the server's lock. Any other may wait, and so has a goroutine.
	inOrder bool
	// overtakes spares one that is not inOrder the wait for what was published before it.
	overtakes bool
	serve     func(*call) (result wire.Record, err error)
}

var handlers = map[op]handler{
	opSubscribe:          {needsQueue: true, needsSession: true, inOrder: true, serve: with((*call).subscribe)},
	opCancel:             {needsSession: true, inOrder: true, serve: with((*call).cancel)},
	opGrant:              {needsSession: true, inOrder: true, serve: with((*call).grant)},
	opSharedPrefetch:     {needsSession: true, inOrder: true, serve: with((*call).setSharedPrefetch)},
	opCloseSession:       {needsSession: true, inOrder: true, serve: with((*call).closeSession)},
	opGet:                {needsQueue: true, needsSession: true, serve: with((*call).get)},
	opDrained:            {needsQueue: true, needsSession: true, serve: (*call).drained},
	opRead:               {needsSession: true, serve: with((*call).read)},
	opPurge:              {needsQueue: true, serve: (*call).purge},
	opDelete:             {needsQueue: true, serve: with((*call).delete)},
	opDrop:               {needsQueue: true, serve: with((*call).drop)},
	opMove:               {needsQueue: true, serve: with((*call).move)},
	opReplay:             {needsQueue: true, serve: with((*call).replayLetters)},
	opStatus:             {needsQueue: true, serve: with((*call).status)},
	opBrowse:             {needsQueue: true, serve: with((*call).browse)},
	opMessage:            {needsQueue: true, serve: with((*call).message)},
	opTransferLeadership: {needsQueue: true, serve: with((*call).transferLeadership)},
	opReports:            {serve: (*call).reports},
	opCatchUp:            {serve: (*call).catchUp},
	opResume:             {needsQueue: true, inOrder: true, serve: with((*call).resume)},
	opReport:             {needsQueue: true, inOrder: true, serve: with((*call).report)},
	opCheckpoint:         {needsQueue: true, serve: (*call).checkpoint},
	opDepose:             {needsQueue: true, inOrder: true, serve: with((*call).depose)},
	opBook:               {needsQueue: true, inOrder: true, serve: with((*call).book)},
	opUnbook:             {inOrder: true, serve: with((*call).unbook)},
	opDecide:             {needsQueue: true, overtakes: true, serve: with((*call).decide)},
	opConclude:           {needsQueue: true, overtakes: true, serve: with((*call).conclude)},
	opIsCommitting:       {serve: with((*call).isCommitting)},
	opIsDiscarded:        {serve: (*call).isDiscarded},
	opFence:              {needsQueue: true, overtakes: true, serve: with((*call).fence)},
	opConfirmLeadership:  {needsQueue: true, overtakes: true, serve: (*call).confirmLeadership},
}

// statusTries makes about half a second.
const statusTries = 15

var errMalformedRequest = amqperr.Errorf(frame.InternalError, "a malformed request from another node")

// with decodes a call's arguments for the function that serves it.
func with[T any, Arguments interface {
	*T
	wire.Record
}](serve func(*call, Arguments) (wire.Record, error)) func(*call) (wire.Record, error) {
	return func(c *call) (wire.Record, error) {
		arguments := Arguments(new(T))
		if wire.Decode(c.arguments, arguments.Fields) != nil {
			return nil, errMalformedRequest
		}
		return serve(c, arguments)
	}
}

func (s *server) handle(r request) {
	c := &call{request: r, server: s}
	h, known := handlers[r.op]
	if !known {
		c.reply(nil, amqperr.Errorf(frame.NotImplemented, "another node runs a release that cannot do this; upgrade it"))
		return
	}
	if err := c.resolve(h); err != nil {
		c.reply(nil, err)
		return
	}
	if h.inOrder {
		s.lock()
		defer s.mu.Unlock()
		c.reply(h.serve(c))
		return
	}
	s.peers.tasks.Go(func() {
		// On a replica, it must see what was published before it.
		if c.hosted != nil && !h.overtakes && (c.hosted.Base().Messages().Barrier() != nil || !c.inTerm()) {
			c.reply(nil, queue.ErrNotServing)
		} else {
			c.reply(h.serve(c))
		}
	})
}

// inTerm reports false if the call is for a term in which this node does not lead.
func (c *call) inTerm() bool { return c.term == 0 || c.replica != nil && c.replica.Leads(c.term) }

// resolve finds the call's queue and session. A session begins with its first subscribe or get.
func (c *call) resolve(h handler) (err error) {
	s := c.server
	if h.needsQueue {
		_, c.hosted, err = s.peers.hosted(c.queue, c.progress)
		c.replica, _ = c.hosted.(Replica)
	}
	switch {
	case err != nil:
		return err
	case h.needsQueue && !c.inTerm(), h.needsSession && c.replica != nil && c.term == 0: // the sender has yet to learn that it is replicated
		return queue.ErrNotServing
	case !h.needsSession:
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.session = s.sessions[c.request.session]
	if c.session == nil && c.op != opSubscribe && c.op != opGet {
		return queue.ErrNotServing
	}
	if c.session == nil {
		c.session = s.newSession(c, c.op == opSubscribe)
	}
	return nil
}

func (c *call) reply(result wire.Record, err error) {
	if c.id == 0 {
		return
	}
	send := func() {
		failure := failureOf(cmp.Or(err, c.after.Err()))
		c.server.link.Send(encodeFrame(frameReply, &reply{id: c.id, failure: failure, result: wire.Encode(nil, result)}))
	}
	if c.after == nil {
		send()
	} else {
		c.after.After(afterwards(send))
	}
}

// subscription gives a consumer of a replicated queue its rank, unless it has one. That is above all of earlier terms.
func (c *call) subscription(a *subscribeArguments) (sub broker.ProxySubscription, err error) {
	sub = broker.ProxySubscription{Prefetch: a.prefetch, Rank: a.rank, Subscription: broker.Subscription{
		Tag: a.tag, AutoAck: a.autoAck, Exclusive: a.exclusive, Arguments: a.arguments, Preferred: a.preferred, Credited: a.credited,
	}}
	if c.term != 0 && sub.Rank == 0 {
		sub.Rank = c.term<<32 | uint64(uint32(c.server.peers.lastID.Add(1)))
	}
	if a.selector != "" {
		sub.Selector, err = selector.Parse(a.selector)
	}
	if err != nil {
		return sub, broker.ErrBadSubscription
	}
	return sub, nil
}

func (c *call) subscribe(a *subscribeArguments) (wire.Record, error) {
	sub, err := c.subscription(a)
	if err != nil || c.consumer == 0 || c.session.consumers[c.consumer] != nil {
		return nil, broker.ErrBadSubscription
	}
	c.session.SetSharedPrefetch(a.sharedPrefetch)
	consumer, err := c.session.Subscribe(c.server.worker, c.hosted, sub)
	if err != nil {
		return nil, err
	}
	c.session.add(consumer, c.consumer)
	c.after = c.session.entered
	return &amount{int64(sub.Rank)}, nil
}

func (c *call) cancel(how *departure) (wire.Record, error) {
	if consumer := c.session.consumers[c.consumer]; consumer != nil {
		delete(c.session.consumers, c.consumer)
		c.session.spare(consumer, how.cause)
		c.session.Cancel(c.server.worker, consumer, how.seen)
	}
	return nil, nil
}

func (c *call) grant(credit *amount) (wire.Record, error) {
	if consumer := c.session.consumers[c.consumer]; consumer != nil {
		c.session.Grant(c.server.worker, consumer, int(credit.n))
	}
	return nil, nil
}

func (c *call) setSharedPrefetch(limit *amount) (wire.Record, error) {
	c.session.SetSharedPrefetch(limit.n)
	return nil, nil
}

func (c *call) closeSession(how *departure) (wire.Record, error) {
	c.session.close(how)
	return nil, nil
}

func (c *call) get(autoAck *flag) (wire.Record, error) {
	result, err := new(getResult), queue.ErrNotServing
	c.session.repeat(func(w *broker.Worker) (wait func()) {
		wait, err = c.session.Get(w, c.hosted, autoAck.set, func(d *broker.Delivery, remaining int) {
			*result = getResult{appendDelivery(nil, d), d.Tag, remaining}
		})
		return wait
	})
	return result, err
}

func (c *call) drained() (wire.Record, error) {
	result := new(drainedResult)
	c.session.repeat(func(w *broker.Worker) (wait func()) {
		result.drained, result.lastTag = true, c.session.LastTag()
		if consumer := c.session.consumers[c.consumer]; consumer != nil {
			result.drained, wait = c.session.Drained(w, consumer)
		}
		return wait
	})
	return result, nil
}

func (c *call) read(tag *amount) (wire.Record, error) {
	result, err := new(listed), queue.ErrNotServing
	c.session.repeat(func(w *broker.Worker) func() {
		result.Message, err = c.session.Read(w, uint64(tag.n))
		return nil
	})
	return result, err
}

func (c *call) purge() (wire.Record, error) {
	count, mustSync, err := c.hosted.Purge()
	if mustSync {
		err = c.hosted.Base().Sync()
	}
	return &amount{int64(count)}, err
}

func (c *call) delete(when *deleteArguments) (wire.Record, error) {
	ready, err := c.hosted.Delete(queue.Condition(*when))
	return &amount{int64(ready)}, err
}

func (c *call) drop(a *browseArguments) (wire.Record, error) { return nil, c.hosted.Drop(a.id) }

func (c *call) move(a *transferArguments) (wire.Record, error) {
	result, err := c.hosted.Move(a.target, a.selection())
	return (*transferResult)(&result), err
}

func (c *call) replayLetters(a *transferArguments) (wire.Record, error) {
	result, err := c.hosted.Replay(a.selection())
	return (*transferResult)(&result), err
}

func (c *call) status(use *flag) (wire.Record, error) {
	// A recovery is usually over at once, and until then the queue counts the messages that consumers hold as ready.
	for tries := 0; tries < statusTries && c.hosted.Base().Messages().Recovering(); tries++ {
		c.server.peers.tasks.Sleep(backoff(tries), nil)
	}
	status, err := c.hosted.Status(use.set)
	return (*statusResult)(&status), err
}

func (c *call) browse(a *browseArguments) (wire.Record, error) {
	page, more, err := c.hosted.Browse(a.id, a.count, a.maxBody)
	return &browseResult{page, more}, err
}

func (c *call) message(a *browseArguments) (wire.Record, error) {
	m, err := c.hosted.Message(a.id, a.maxBody)
	return (*listed)(&m), err
}

func (c *call) transferLeadership(to *amount) (wire.Record, error) {
	return nil, c.server.peers.cluster.TransferLeadership(c.queue, uint32(to.n))
}

func (c *call) reports() (wire.Record, error) {
	return &reportsResult{c.server.peers.cluster.Reports()}, nil
}

func (c *call) catchUp() (wire.Record, error) {
	c.server.peers.cluster.AwaitDefinitions(c.progress)
	return nil, nil
}
