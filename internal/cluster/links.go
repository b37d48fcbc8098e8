package cluster

import (
	"io"
	"net"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/mesh"
)

const (
	// maxBacklog is how much may wait for a slow node before frames are dropped, which Raft survives.
	maxBacklog  = 256 << 20
	redialPause = 20 * time.Millisecond
)

// raftLinks carries Raft's frames. Each pair of nodes has one link, which the newer member dials.
type raftLinks struct {
	member *membership

	// reachabilityMu keeps the host's view of each node in step with links, without holding up Send. Changes to links need both locks.
	reachabilityMu sync.Mutex

	mu       sync.Mutex
	links    map[uint32]*mesh.Link
	dialling map[uint32]bool
}

func (r *raftLinks) Send(node uint32, parts [][]byte, sent func()) {
	r.mu.Lock()
	link := r.links[node]
	r.mu.Unlock()
	if link != nil && link.Backlog() < maxBacklog {
		link.Send(parts, sent)
	}
}

func (r *raftLinks) Stream(node uint32) (io.ReadWriteCloser, error) {
	return r.member.mesh.Dial(node, mesh.RaftStreams)
}

// connect keeps a link dialled for as long as the node is up.
func (r *raftLinks) connect(node uint32) {
	m := r.member
	wanted := func(already bool) bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.dialling[node] != already {
			return false
		}
		r.dialling[node] = node < m.self && m.ctx.Err() == nil && m.mesh.State(node).Up
		return r.dialling[node]
	}
	if !wanted(false) {
		return
	}
	m.running.Go(func() {
		for more := true; more; more = wanted(true) {
			if conn, err := m.mesh.Dial(node, mesh.RaftFrames); err == nil {
				r.serve(node, conn)
			}
			time.Sleep(redialPause)
		}
	})
}

func (r *raftLinks) serve(node uint32, conn net.Conn) {
	link := mesh.NewLink(conn)
	defer link.Drain()
	r.replace(node, link, nil)
	defer r.replace(node, nil, link)
	for {
		frame, err := link.Receive()
		if err != nil {
			return
		}
		if err := r.member.host.Receive(node, frame); err != nil {
			r.member.cluster.log.Warn("dropped the Raft link of a node", "node", r.member.cluster.NameOf(node), "reason", err)
			return
		}
	}
}

// markDownUnlessLinked is needed because the host takes a node that it has not heard of to be up.
func (r *raftLinks) markDownUnlessLinked(node uint32) {
	r.reachabilityMu.Lock()
	defer r.reachabilityMu.Unlock()
	if r.links[node] == nil {
		r.member.host.SetReachable(node, false)
	}
}

// replace sets a node's link. If only is set, it does so only while that is still the node's link.
func (r *raftLinks) replace(node uint32, link, only *mesh.Link) {
	r.reachabilityMu.Lock()
	defer r.reachabilityMu.Unlock()
	r.mu.Lock()
	old := r.links[node]
	stale := only != nil && only != old
	if !stale {
		r.links[node] = link
	}
	r.mu.Unlock()
	if stale {
		return
	}
	if old != nil {
		_ = old.Close() // it cannot fail
		r.member.host.SetReachable(node, false)
	}
	if link != nil {
		r.member.host.SetReachable(node, true)
	}
}
