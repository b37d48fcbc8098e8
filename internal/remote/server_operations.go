package remote

import (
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
	session *proxySession
}

// handler says how an op is served.
type handler struct {
	needsQueue, needsSession bool
	// inOrder has it carried out at once, under the server's lock. Any other may wait, and so has a goroutine.
	inOrder bool
	serve   func(*call) (result wire.Record, err error)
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
	opReplay:             {needsQueue: true, serve: with((*call).replay)},
	opStatus:             {needsQueue: true, serve: with((*call).status)},
	opBrowse:             {needsQueue: true, serve: with((*call).browse)},
	opMessage:            {needsQueue: true, serve: with((*call).message)},
	opTransferLeadership: {needsQueue: true, serve: with((*call).transferLeadership)},
	opReports:            {serve: (*call).reports},
	opCatchUp:            {serve: (*call).catchUp},
}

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
		if c.hosted != nil && c.hosted.Base().Messages().Barrier() != nil {
			c.reply(nil, queue.ErrNotServing)
		} else {
			c.reply(h.serve(c))
		}
	})
}

// resolve finds the call's queue and session. A session begins with the first request that names a queue.
func (c *call) resolve(h handler) (err error) {
	s := c.server
	var q *broker.Queue
	if h.needsQueue {
		q, c.hosted, err = s.peers.hosted(c.queue, c.progress)
	}
	if err != nil || !h.needsSession {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.session = s.sessions[c.request.session]
	if c.session == nil && q == nil {
		return queue.ErrNotServing
	}
	if c.session == nil {
		c.session = s.newSession(c.request.session, q)
	}
	return nil
}

func (c *call) reply(result wire.Record, err error) {
	if c.id != 0 {
		c.server.link.Send(encodeFrame(frameReply, &reply{id: c.id, failure: failureOf(err), result: wire.Encode(nil, result)}))
	}
}

func (c *call) subscribe(a *subscribeArguments) (_ wire.Record, err error) {
	sub := broker.Subscription{
		Tag: a.tag, AutoAck: a.autoAck, Exclusive: a.exclusive, Arguments: a.arguments, Preferred: a.preferred, Credited: a.credited,
	}
	if a.selector != "" {
		sub.Selector, err = selector.Parse(a.selector)
	}
	if err != nil || c.consumer == 0 || c.session.consumers[c.consumer] != nil {
		return nil, broker.ErrBadSubscription
	}
	c.session.SetSharedPrefetch(a.sharedPrefetch)
	consumer, err := c.session.Subscribe(c.server.worker, c.hosted, sub, a.prefetch)
	if err != nil {
		return nil, err
	}
	consumer.Number = c.consumer
	c.session.consumers[c.consumer] = consumer
	return nil, nil
}

func (c *call) cancel(seen *deliveryTag) (wire.Record, error) {
	if consumer := c.session.consumers[c.consumer]; consumer != nil {
		delete(c.session.consumers, c.consumer)
		c.session.Cancel(c.server.worker, consumer, seen.tag)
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

func (c *call) closeSession(seen *deliveryTag) (wire.Record, error) {
	delete(c.server.sessions, c.session.id)
	c.session.Close(c.server.worker, seen.tag)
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

func (c *call) read(which *deliveryTag) (wire.Record, error) {
	result, err := new(listed), queue.ErrNotServing
	c.session.repeat(func(w *broker.Worker) func() {
		result.Message, err = c.session.Read(w, which.tag)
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

func (c *call) replay(a *transferArguments) (wire.Record, error) {
	result, err := c.hosted.Replay(a.selection())
	return (*transferResult)(&result), err
}

func (c *call) status(use *flag) (wire.Record, error) {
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
