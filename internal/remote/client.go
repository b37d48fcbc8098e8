package remote

import (
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// linkWindow is how many bytes of messages may be on their way to one node before publishers wait.
const linkWindow = 32 << 20

// client is this node's end of a link to the queues that one node serves.
type client struct {
	peers *Peers
	node  uint32
	link  Link
	// overdue counts the polls that have given up on the node, and that it has yet to answer.
	overdue atomic.Int32

	// answers is nil while the node is silent, and is closed when it falls silent. The lock of routes guards it, and the buffer head.
	answers chan struct{}
	head    []byte

	mu            sync.Mutex
	lost          bool
	lastID        uint64
	calls         map[uint64]pendingCall
	transmissions map[uint64]*transmission
	inFlight      int
	bindings      map[uint64]*binding
}

type pendingCall struct {
	result wire.Record // may be nil
	done   func(error)
}

// runClient uses a link until it ends, and then fails all that waits for it.
func (p *Peers) runClient(node uint32, link Link) {
	c := &client{
		peers: p, node: node, link: link,
		calls: map[uint64]pendingCall{}, transmissions: map[uint64]*transmission{}, bindings: map[uint64]*binding{},
	}
	link.Send(encodeFrame(frameHello, &hello{p.broker.Env().RunID}))
	p.routes.connect(c)
	p.receiveAll(node, link, c.receive)
	p.routes.disconnect(c)
	c.mu.Lock()
	calls, transmissions, bindings := c.calls, c.transmissions, c.bindings
	c.lost, c.calls, c.transmissions, c.bindings = true, nil, nil, nil
	c.mu.Unlock()
	for _, b := range bindings {
		if b.session.proxy == nil {
			b.session.lose()
		}
	}
	for _, call := range calls {
		call.done(queue.ErrUnknownOutcome)
	}
	for _, t := range transmissions {
		t.lose(&p.routes)
	}
}

// register gives a binding its id, and reports false if the link has ended.
func (c *client) register(b *binding) (linked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	b.id = c.lastID
	if !c.lost {
		c.bindings[b.id] = b
	}
	return !c.lost
}

func (c *client) unregister(b *binding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.bindings, b.id)
}

func (c *client) receive(frame []byte) error {
	body := frame[1:]
	switch frameKind(frame[0]) {
	case frameReply:
		return c.receiveReply(body)
	case framePublished:
		return c.receivePublished(body)
	case frameDeliver:
		return c.receiveDeliveries(frame)
	case frameHandOver:
		return c.receiveHandOver(body)
	case frameLeader:
		var l leader
		if err := wire.Decode(body, l.Fields); err != nil {
			return err
		}
		c.peers.routes.announced(c, l)
	}
	return nil
}

func (c *client) receiveReply(body []byte) error {
	var r reply
	if err := wire.Decode(body, r.Fields); err != nil {
		return err
	}
	c.mu.Lock()
	call, known := c.calls[r.id]
	delete(c.calls, r.id)
	c.mu.Unlock()
	if !known {
		return nil
	}
	if call.result != nil {
		if err := wire.Decode(r.result, call.result.Fields); err != nil {
			call.done(queue.ErrUnknownOutcome)
			return err
		}
	}
	call.done(r.failure.err())
	return nil
}

func (c *client) receivePublished(body []byte) error {
	var outcome published
	if err := wire.Decode(body, outcome.Fields); err != nil {
		return err
	}
	c.mu.Lock()
	t := c.transmissions[outcome.id]
	if t != nil {
		delete(c.transmissions, outcome.id)
		c.inFlight -= t.size
	}
	c.mu.Unlock()
	if t != nil {
		t.conclude(&c.peers.routes, &outcome)
	}
	return nil
}

// receiveDeliveries hands a frame to its session, which comes before any delivery in it.
func (c *client) receiveDeliveries(frame []byte) error {
	in := wire.NewReader(frame[1:])
	var id uint64
	for id == 0 && in.Next() {
		if in.Field() == deliverSession {
			id = in.Uint()
		}
	}
	c.mu.Lock()
	b := c.bindings[id]
	c.mu.Unlock()
	if b != nil {
		b.session.relay.arrive(arrival{binding: b, frame: buffers.Share(frame), deliveries: deliveries{Reader: in}})
	}
	return in.Err()
}

// tell sends a request that has no reply. Its arguments may be nil.
func (p path) tell(r request, arguments wire.Record) {
	r.term, r.progress, r.arguments = p.term, p.peers.broker.Catalog().Progress(), wire.Encode(nil, arguments)
	p.link.Send(encodeFrame(frameRequest, &r))
}

// call fills in a result, which may be nil, and then has done told. It is also told of the link's end. done must not block.
func (p path) call(r request, arguments, result wire.Record, done func(error)) (id uint64) {
	p.mu.Lock()
	if p.lost {
		p.mu.Unlock()
		done(queue.ErrNotServing)
		return 0
	}
	p.lastID++
	r.id = p.lastID
	p.calls[r.id] = pendingCall{result, done}
	p.mu.Unlock()
	p.tell(r, arguments)
	return r.id
}

// ask is call that blocks, at most until the path is over.
func (p path) ask(r request, arguments, result wire.Record) error {
	done := make(chan error, 1)
	id := p.call(r, arguments, result, func(err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-p.over:
	}
	p.mu.Lock()
	_, unanswered := p.calls[id]
	delete(p.calls, id)
	p.mu.Unlock()
	if unanswered {
		return queue.ErrUnknownOutcome
	}
	return <-done
}

// publish needs the lock of routes. It reports whether the link has room for more.
func (c *client) publish(t *transmission) (room bool) {
	body := t.body()
	t.size = len(body)
	c.mu.Lock()
	if c.lost {
		c.mu.Unlock()
		t.resolveDirect(nil, broker.ErrUnreachable)
		return true
	}
	c.lastID++
	id := c.lastID
	c.transmissions[id] = t
	c.inFlight += t.size
	room = c.inFlight < linkWindow
	c.mu.Unlock()
	head := wire.AppendUint(append(c.head[:0], byte(framePublish)), publishID, id)
	head = wire.AppendUint(head, publishProgress, c.peers.broker.Catalog().Progress())
	c.head = t.appendHead(head)
	c.link.Send(c.head, body)
	if cap(c.head) > 64<<10 {
		c.head = nil
	}
	return room
}

var settleHead = []byte{byte(frameSettle)}

func (c *client) settle(body []byte) { c.link.Send(settleHead, body) }
