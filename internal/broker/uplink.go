package broker

import (
	"sync"
	"time"
)

// linkWindow is how many bytes of messages may be on their way to one node before publishers wait.
const linkWindow = 32 << 20

// uplink is this node's way to the queues that one node serves.
type uplink struct {
	gobStream
	cluster *cluster
	node    uint32

	mu        sync.Mutex
	lost      bool
	lastID    uint64
	calls     map[uint64]func(*reply)
	shipments map[uint64]*shipment
	inFlight  int
	feeds     map[uint64]*feed
}

// dialMembers makes sure that each other member has a dialer.
func (c *cluster) dialMembers() {
	if !c.joined.Load() {
		return
	}
	for _, m := range c.allMembers() {
		c.mu.Lock()
		changed, known := c.dialers[m.ID]
		if !known && m.ID != c.self {
			changed = make(chan struct{}, 1)
			c.dialers[m.ID] = changed
		}
		c.mu.Unlock()
		if !known && m.ID != c.self {
			c.spawn(func() { c.dial(m.ID, changed) })
		}
	}
}

func (c *cluster) dial(node uint32, changed <-chan struct{}) {
	for wait := time.Duration(0); c.pause(wait, changed) && !c.forgotten(node); {
		wait = time.Second
		if c.reachable(node) {
			wait = retryPause
			if link, err := c.Dial(node); err == nil {
				c.runUplink(node, link)
			}
		}
	}
}

// PeerChanged says that what Reachable reports of a node may have changed.
func (b *Broker) PeerChanged(node uint32) {
	c := b.cluster.Load()
	if c == nil {
		return
	}
	c.mu.Lock()
	changed := c.dialers[node]
	c.mu.Unlock()
	poke(changed)
	poke(c.untended)
}

func (c *cluster) runUplink(node uint32, link PeerLink) {
	u := &uplink{cluster: c, node: node, calls: map[uint64]func(*reply){}, shipments: map[uint64]*shipment{}, feeds: map[uint64]*feed{}}
	u.open(link)
	c.routes.connect(u)
	c.receiveAll(node, link, u.receive)
	c.routes.disconnect(u)
	u.mu.Lock()
	calls, shipments, feeds := u.calls, u.shipments, u.feeds
	u.lost, u.calls, u.shipments, u.feeds = true, nil, nil, nil
	u.mu.Unlock()
	for _, done := range calls {
		done(&reply{Failure: failure{Kind: failedLost}})
	}
	for _, s := range shipments {
		s.fail(errUnsure)
	}
	for _, f := range feeds {
		f.lose()
	}
}

func (u *uplink) receive(kind byte, f *fields) error {
	switch kind {
	case frameReply:
		r := new(reply)
		if err := u.decode(f.rest, r); err != nil {
			return err
		}
		u.mu.Lock()
		done := u.calls[r.ID]
		delete(u.calls, r.ID)
		u.mu.Unlock()
		if done != nil {
			done(r)
		}
	case frameOutcome:
		id := f.number()
		u.mu.Lock()
		s := u.shipments[id]
		delete(u.shipments, id)
		if s != nil {
			u.inFlight -= s.size
		}
		u.mu.Unlock()
		if s != nil {
			s.conclude(f)
		}
	case frameDeliveries:
		id := f.number()
		u.mu.Lock()
		to := u.feeds[id]
		u.mu.Unlock()
		if to != nil {
			to.arrive(f.rest)
		}
	case frameLeader:
		u.cluster.routes.announced(u, f.number(), f.number())
	default:
		return errMalformedFrame
	}
	return nil
}

// tell sends a request that has no reply.
func (u *uplink) tell(r *request) {
	r.Progress = u.cluster.broker.catalog.Progress()
	u.send(frameRequest, r)
}

// call has done told of the reply, or of the link's end. done must not block.
func (u *uplink) call(r *request, done func(*reply)) {
	u.mu.Lock()
	if u.lost {
		u.mu.Unlock()
		done(&reply{Failure: failure{Kind: failedMoved}})
		return
	}
	u.lastID++
	r.ID, u.calls[u.lastID] = u.lastID, done
	u.mu.Unlock()
	u.tell(r)
}

// ask is call that blocks.
func (u *uplink) ask(r *request) (*reply, error) {
	replies := make(chan *reply, 1)
	u.call(r, func(answer *reply) { replies <- answer })
	answer := <-replies
	return answer, answer.Failure.err()
}

// ship sends a parcel, and reports whether the link has room for more.
func (u *uplink) ship(s *shipment, parcel []byte) (room bool) {
	u.mu.Lock()
	if u.lost {
		u.mu.Unlock()
		s.fail(errNoRoute)
		return true
	}
	u.lastID++
	id := u.lastID
	u.shipments[id], u.inFlight = s, u.inFlight+s.size
	room = u.inFlight < linkWindow
	u.mu.Unlock()
	u.link.Send(appendNumbers([]byte{frameParcel}, id, u.cluster.broker.catalog.Progress()), parcel)
	return room
}
