package broker

import "sync"

// downlink serves this node's queues to the clients of one node.
type downlink struct {
	gobStream
	cluster  *cluster
	unloader *Worker // the reader's

	mu      sync.Mutex // guards the shadows and their worker, and comes before a vhost's
	shadows map[uint64]*shadow
	worker  *Worker

	woken  chan struct{}
	waking sync.Mutex
	awake  []*shadow
}

// ServePeer serves another node's link until that ends.
func (b *Broker) ServePeer(from uint32, link PeerLink) {
	c := b.cluster.Load()
	if c == nil || !c.joined.Load() || !c.begin() {
		_ = link.Close() // the other node will dial again
		return
	}
	defer c.work.Done()
	d := &downlink{cluster: c, unloader: b.NewWorker(), worker: b.NewWorker(), shadows: map[uint64]*shadow{}, woken: make(chan struct{}, 1)}
	d.open(link)
	ended := make(chan struct{})
	c.spawn(func() { d.deliver(ended) })
	c.mu.Lock()
	c.downlinks[d] = struct{}{}
	for r := range c.replicas {
		if r.announced != 0 {
			d.announce(r)
		}
	}
	c.mu.Unlock()

	c.receiveAll(from, link, d.receive)

	close(ended)
	c.mu.Lock()
	delete(c.downlinks, d)
	c.mu.Unlock()
	defer d.lock()()
	for _, s := range d.shadows {
		s.Close(d.worker)
	}
	d.shadows = nil
}

// announce needs cluster.mu.
func (d *downlink) announce(r *replica) {
	d.link.Send(appendNumbers([]byte{frameLeader}, r.queue.def.ID, r.announced))
}

func (d *downlink) lock() (unlock func()) {
	d.mu.Lock()
	d.worker.now = d.cluster.broker.clock.now()
	return d.mu.Unlock
}

func (d *downlink) receive(kind byte, f *fields) error {
	switch kind {
	case frameParcel:
		d.unload(f)
	case frameVerdicts:
		defer d.lock()()
		d.takeVerdicts(d.worker, f)
		d.worker.Commit()
	case frameRequest:
		r := new(request)
		if err := d.decode(f.rest, r); err != nil {
			return err
		}
		d.request(r)
	default:
		return errMalformedFrame
	}
	return nil
}

// served returns the Queue that may serve an id on this node. Whether a replica leads is for its lock to say.
func (c *cluster) served(id, progress uint64) (*Queue, error) {
	q := c.queue(id)
	if q == nil {
		if !c.awaitProgress(progress) {
			return nil, errMoved
		}
		q = c.queue(id)
		if q == nil {
			return nil, errAgain
		}
	}
	if r := q.behind.Load(); r != nil {
		return r.queue, nil
	}
	if q.away.Load() {
		return nil, errMoved
	}
	return q, nil
}

func (d *downlink) request(r *request) {
	var q *Queue
	var err error
	if r.Queue != 0 {
		q, err = d.cluster.served(r.Queue, r.Progress)
	} else if r.Op == opSubscribe || r.Op == opGet || r.Op >= opPurge && r.Op < opFigures {
		err = errMalformedFrame
	}
	unlock := d.lock()
	s := d.shadows[r.Feed]
	if s == nil && q != nil && r.Feed != 0 {
		s = d.newShadow(r.Feed, q.vhost)
	}
	if err == nil && s == nil && r.Op < opPurge {
		err = errMoved
	}
	if err == nil && r.Op < opGet {
		err = s.control(r, q)
	}
	unlock()
	answer := &reply{ID: r.ID}
	if err != nil || r.Op < opGet {
		d.reply(answer, err)
		return
	}
	d.cluster.spawn(func() { d.reply(answer, d.carryOut(r, q, s, answer)) })
}

func (d *downlink) reply(answer *reply, err error) {
	answer.Failure = failureOf(err)
	if answer.ID != 0 {
		d.send(frameReply, answer)
	}
}

// carryOut blocks. On a replica it sees what was published before it, and its own effect is replicated before the reply.
func (d *downlink) carryOut(r *request, q *Queue, s *shadow, answer *reply) (err error) {
	c := d.cluster
	if q != nil {
		if q.replica.await() != nil {
			return errMoved
		}
	}
	switch r.Op {
	case opGet:
		return s.get(q, r.AutoAck, answer)
	case opStarving:
		s.starving(r.Tap, answer)
	case opRead:
		return s.read(r.Seen, answer)
	case opFigures:
		answer.Figures = c.ownFigures()
	case opCatchUp:
		c.awaitProgress(r.Progress)
	default:
		return q.carryOut(r, answer)
	}
	return nil
}

// carryOut does for another node what needs no session.
func (q *Queue) carryOut(r *request, answer *reply) (err error) {
	v := q.vhost
	if r.Picked && r.Which.IDs == nil {
		r.Which.IDs = []MessageID{}
	}
	switch r.Op {
	case opStatus:
		answer.Status, err = q.declared(r.Use)
	case opCount:
		q.Lock()
		defer q.Unlock()
		answer.Status.Ready, answer.Count = q.Index.Ready().Count, q.Index.Live().Count
	case opPurge:
		answer.Count, err = q.purgeReady()
		if answer.Count > 0 {
			err = q.awaitSettled()
		}
	case opDelete:
		v.mu.Lock()
		defer v.mu.Unlock()
		answer.Status.Ready, err = v.removeQueue(q, q.veto(r.IfUnused, r.IfEmpty))
	case opBrowse:
		answer.Page, answer.More, err = q.browse(r.Message, r.Count, r.MaxBody)
	case opMessage:
		answer.Message, err = q.message(r.Message, r.MaxBody)
	case opDrop:
		err = q.drop(r.Message)
	case opMove:
		answer.Transferred, err = q.move(r.Target, r.Which)
	case opReplay:
		answer.Transferred, err = q.replay(r.Which)
	case opHandOver:
		err = q.replica.handOverTo(r.Node)
	default:
		err = errMalformedFrame
	}
	return err
}

// awaitSettled blocks until what has been settled in the queue would survive a crash.
func (q *Queue) awaitSettled() error {
	if q.replica != nil {
		return q.replica.await()
	}
	return q.vhost.broker.Sync()
}
