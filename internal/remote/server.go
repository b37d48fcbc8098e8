package remote

import (
	"sync"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/tasks"
	"github.com/leveretmq/leveret/internal/wire"
)

// server serves this node's queues to the clients of one node.
type server struct {
	peers *Peers
	link  Link
	// These are for the goroutine that reads the link. It changes from under Peers.mu.
	from     queue.Origin
	receiver broker.Receiver
	bookings map[booking][]*queue.Share

	mu       sync.Mutex // guards the sessions, their worker and out, and comes before a vhost's
	sessions map[uint64]*proxySession
	present  map[presence]int // counts the sessions of replicated queues
	worker   *broker.Worker
	out      []byte

	woken  tasks.Signal
	waking sync.Mutex
	awake  []*proxySession
}

// Serve serves another node's link until that ends.
func (p *Peers) Serve(from uint32, link Link) {
	if !p.tasks.Run(func() { p.serve(from, link) }) {
		_ = link.Close() // the other node will dial again
	}
}

func (p *Peers) serve(from uint32, link Link) {
	s := &server{
		peers: p, link: link, from: queue.Origin{Node: from}, receiver: p.broker.NewReceiver(), worker: p.broker.NewWorker(),
		sessions: map[uint64]*proxySession{}, present: map[presence]int{}, bookings: map[booking][]*queue.Share{}, woken: tasks.NewSignal(),
	}
	ended := make(chan struct{})
	p.tasks.Go(func() { s.deliverUntil(ended) })
	p.mu.Lock()
	p.servers[s] = struct{}{}
	for _, l := range p.leading {
		s.announce(l)
	}
	p.mu.Unlock()

	p.receiveAll(from, link, s.receive)

	close(ended)
	p.mu.Lock()
	delete(p.servers, s)
	p.mu.Unlock()
	s.end()
	p.giveUpOn(func(_ *recovery, node uint32) bool { return node == from })
}

// end takes back all that the node's clients had.
func (s *server) end() {
	for key := range s.bookings {
		s.unbook(key)
	}
	cluster, cause := s.peers.cluster, uint8(causeStopped)
	s.lock()
	defer s.mu.Unlock()
	if len(s.sessions) > 0 && !cluster.Ended(s.from.Node) && !s.peers.broker.Env().Stopping() {
		cause = causeCutOff
		s.peers.broker.Env().Log.Warn("taking back what the clients of a lost node held", "node", cluster.NodeName(s.from.Node))
	}
	for _, session := range s.sessions {
		session.close(&departure{session.LastTag(), cause})
	}
}

func (s *server) announce(l leader) { s.link.Send(encodeFrame(frameLeader, &l)) }

// lock takes mu, and readies the worker.
func (s *server) lock() {
	s.mu.Lock()
	s.worker.ReadClock()
}

func (s *server) receive(frame []byte) error {
	body := frame[1:]
	switch frameKind(frame[0]) {
	case frameHello:
		var h hello
		err := wire.Decode(body, h.Fields)
		s.peers.mu.Lock()
		defer s.peers.mu.Unlock()
		s.from.Run = h.run
		return err
	case framePublish:
		defer buffers.Put(frame)
		return s.receivePublish(body)
	case frameSettle:
		s.lock()
		defer s.mu.Unlock()
		defer s.worker.Commit()
		_, err := s.settle(s.worker, body)
		return err
	case frameRequest:
		var r request
		if err := wire.Decode(body, r.Fields); err != nil {
			return err
		}
		s.handle(r)
	}
	return nil
}

// settle needs mu. It gives a worker the outcomes of a frameSettle, and reports whether all their deliveries were unacknowledged.
func (s *server) settle(w *broker.Worker, body []byte) (allHeld bool, err error) {
	allHeld = true
	in := wire.NewReader(body)
	for in.Next() {
		if in.Field() != settleRun && in.Field() != settleWindow {
			continue
		}
		r, err := parseRun(in.Bytes())
		switch session := s.sessions[r.session]; {
		case err != nil:
			return false, err
		case session == nil:
			allHeld = false
		case in.Field() == settleWindow:
			session.reopen(int(r.count))
		default:
			allHeld = session.Settle(w, r.first, r.count, r.outcome) && allHeld
		}
	}
	return allHeld, in.Err()
}

// hosted returns what this node has of a queue. Whether a replica leads is for its own methods to say.
func (p *Peers) hosted(id, progress uint64) (*broker.Queue, broker.Hosted, error) {
	q := p.cluster.Queue(id)
	if q == nil && !p.cluster.AwaitDefinitions(progress) {
		return nil, nil, queue.ErrNotServing
	}
	if q == nil {
		q = p.cluster.Queue(id)
	}
	if q == nil {
		return nil, nil, queue.ErrDeleting
	}
	hosted := q.Admitting()
	if hosted == nil {
		return nil, nil, queue.ErrNotServing
	}
	return q, hosted, nil
}
