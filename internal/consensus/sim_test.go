package consensus

import (
	"bytes"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

func init() { buffers.Scramble = true }

const ms = time.Millisecond

// sim runs whole hosts on one goroutine, with a clock, network and disks that a seed decides.
type sim struct {
	laterNode uint32 // if set, it sends frames as a later version might

	rng    *rand.Rand
	now    time.Duration
	events events
	serial int
	nodes  []*simNode // from 1
	groups []*simGroup
	noSync bool
	garble bool
	// blocked links lose every frame. If unnoticed, nobody is told.
	blocked           [maxNodes + 1][maxNodes + 1]bool
	unnoticed         bool
	loss, twice, late float64
	latency           time.Duration
	healed, quiet     bool // quiet once it has recovered
	harmed            *simNode

	frames  int
	trace   uint64 // a digest of every frame
	tally   map[string]int
	failure error
	logf    func(format string, args ...any)
}

const maxNodes = 5

type event struct {
	at     time.Duration
	serial int
	life   *life // nil for the simulation's own
	run    func()
}

type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || (e[i].at == e[j].at && e[i].serial < e[j].serial)
}
func (e *events) Push(x any) { *e = append(*e, x.(*event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

type simNode struct {
	id   uint32
	disk *simdisk.Disk
	life *life // nil while it is down

	instance   uint32
	rolledBack bool // and it has yet to notice
}

// life is a node's process.
type life struct {
	sim         *sim
	node        *simNode
	host        *Host
	pausedUntil time.Duration
	hungUntil   time.Duration
	clockAhead  time.Duration
}

func newSim(seed uint64, nodes int) *sim {
	s := &sim{rng: rand.New(rand.NewPCG(seed, 0)), now: time.Second, tally: map[string]int{}, logf: func(string, ...any) {}}
	s.nodes = make([]*simNode, nodes+1)
	for id := range uint32(nodes) {
		s.nodes[id+1] = &simNode{id: id + 1, disk: simdisk.New(simdisk.Options{BlockSize: 512})}
	}
	return s
}

func (s *sim) failf(format string, args ...any) {
	if s.failure == nil {
		s.failure = fmt.Errorf("at %v: %s", s.now, fmt.Sprintf(format, args...))
	}
}

func (s *sim) note(what string, about ...any) {
	s.tally[what]++
	s.logf("%v %s %v", s.now, what, about)
}

func (s *sim) chance(p float64) bool              { return p > 0 && s.rng.Float64() < p }
func (s *sim) upTo(d time.Duration) time.Duration { return time.Duration(s.rng.Int64N(int64(d))) }
func (s *sim) after(d time.Duration, run func())  { s.schedule(nil, d, run) }
func pick[T any](s *sim, among []T) T             { return among[s.rng.IntN(len(among))] }
func (s *sim) linked(a, b uint32) bool            { return !s.blocked[a][b] && !s.blocked[b][a] }
func (l *life) after(d time.Duration, run func()) { l.sim.schedule(l, d, run) }
func (l *life) awake() bool                       { return l != nil && l.pausedUntil <= l.sim.now }

func (s *sim) schedule(l *life, d time.Duration, run func()) {
	s.serial++
	heap.Push(&s.events, &event{s.now + d, s.serial, l, run})
}

// run goes on for a time, and reports whether nothing is left to happen.
func (s *sim) run(d time.Duration) (quiet bool) {
	end := s.now + d
	for steps := 0; len(s.events) > 0 && s.events[0].at <= end && s.failure == nil; steps++ {
		if steps > 1e6 {
			s.failf("events never end")
		}
		e := heap.Pop(&s.events).(*event)
		s.now = e.at
		switch {
		case e.life != nil && e.life != e.life.node.life:
		case e.life != nil && !e.life.awake():
			e.at = e.life.pausedUntil
			heap.Push(&s.events, e)
		default:
			e.run()
		}
	}
	if len(s.events) > 0 && s.failure == nil {
		s.now = end
	}
	return len(s.events) == 0
}

var simSizes = sizes{segment: 4 << 10, keptSegments: 1, mostSegments: 4, cached: 600, backlog: 4 << 10}

func (s *sim) boot(n *simNode) {
	if n.life != nil {
		return
	}
	l := &life{sim: s, node: n}
	n.life = l
	opts := Options{
		Node: n.id, Dir: n.disk.Dir(""), Transport: l,
		OnDamage:  func(cause error) error { return s.damageFound(n, cause) },
		OnFailure: func(error) { s.after(s.upTo(300*ms), func() { s.restartIf(l) }) },
		Instance:  func() uint32 { return n.instance }, OnRollback: func(remembered uint32) error { return s.rollbackFound(n, remembered) },
	}
	if s.noSync {
		opts.Dir, opts.OnRollback = lyingDir{opts.Dir}, nil
	}
	var err error
	l.host, err = open(opts, environment{
		now:   func() time.Duration { return s.now + l.clockAhead },
		spawn: l.spawnOnDisk, loop: l.spawn, direct: l.spawn, after: l.after, random: s.rng.Uint64, end: func() {},
	}, simSizes)
	if err != nil {
		s.failf("node %d cannot open its log: %v", n.id, err)
		n.life = nil
		return
	}
	for _, g := range s.groups {
		g.follow(n)
	}
	s.notice()
}

// lyingDir skips the sync of whatever a segment holds after its first write, which is its header.
// With NoSync whole files would go too, and that is seen as damage.
type lyingDir struct{ segment.FS }

type lyingFile struct {
	segment.File
	writes int
}

func (d lyingDir) Create(name string) (segment.File, error) {
	f, err := d.FS.Create(name)
	return &lyingFile{File: f}, err
}

func (f *lyingFile) WriteAt(p []byte, offset int64) (int, error) {
	f.writes++
	return f.File.WriteAt(p, offset)
}

func (f *lyingFile) Sync() error {
	if f.writes > 1 {
		return nil
	}
	return f.File.Sync()
}

// spawn is mostly quick, and now and then stands for a slow disk or a starved goroutine.
func (l *life) spawn(work func()) {
	s := l.sim
	delay := s.upTo(ms)
	if !s.healed && s.chance(0.03) {
		delay = s.upTo(60 * ms)
	}
	l.after(delay, work)
}

func (l *life) spawnOnDisk(work func()) {
	l.spawn(func() {
		if wait := l.hungUntil - l.sim.now; wait > 0 {
			l.after(wait, func() { l.spawnOnDisk(work) })
		} else {
			work()
		}
	})
}

func (s *sim) halt(n *simNode, powerLoss bool) {
	if n.life == nil {
		return
	}
	n.life = nil
	if powerLoss {
		n.disk = n.disk.Crash(s.rng)
	} else {
		n.disk = n.disk.Kill()
	}
	for _, g := range s.groups {
		g.halted(n.id)
	}
	s.notice()
}

func (s *sim) restartIf(l *life) {
	if l.node.life == l {
		s.halt(l.node, s.chance(0.5))
		s.boot(l.node)
	}
}

// notice tells each node, up to 1.2 s late, whom it can reach by then. So a short fault may pass unseen.
func (s *sim) notice() {
	for _, n := range s.nodes[1:] {
		if l := n.life; l != nil {
			l.after(s.upTo(1200*ms), l.lookAround)
		}
	}
}

func (l *life) lookAround() {
	s := l.sim
	for _, other := range s.nodes[1:] {
		l.host.SetReachable(other.id, other.life.awake() && (s.unnoticed || s.linked(l.node.id, other.id)))
	}
}

// Send looks at the parts again a little later, as a link's writer would.
func (l *life) Send(node uint32, parts [][]byte, sent func()) {
	s, from, frame := l.sim, l.node.id, bytes.Join(parts, nil)
	original := frame
	s.after(time.Duration(s.frames%50)*ms, func() {
		if !bytes.Equal(bytes.Join(parts, nil), original) {
			s.failf("node %d changes a frame that it has lent", from)
		}
		sent()
	})
	frame = slices.Clone(frame)
	if s.garble {
		frame = s.garbled(from, node, frame)
	}
	if from == s.laterNode {
		frame = extended(frame)
		s.tally["extended"]++
	}
	s.frames++
	s.trace = s.trace*31 + uint64(s.now) + uint64(len(frame))
	if s.blocked[from][node] || s.chance(s.loss) {
		return
	}
	for range 1 + flag(s.chance(s.twice)) {
		delay := s.latency + s.upTo(2*ms)
		if s.chance(s.late) {
			delay = s.upTo(2000 * ms)
		}
		s.after(delay, func() {
			if to := s.nodes[node].life; to != nil {
				if err := to.host.Receive(from, slices.Clone(frame)); err != nil && !s.garble {
					s.failf("node %d refuses a frame of node %d: %v", node, from, err)
				}
			}
		})
	}
}

func (l *life) Stream(node uint32) (io.ReadWriteCloser, error) {
	s := l.sim
	if !s.linked(l.node.id, node) || !s.nodes[node].life.awake() {
		return nil, errors.New("no route")
	}
	return &simStream{from: l, to: s.nodes[node].life}, nil
}

// simStream has the other end served as soon as this one reads.
type simStream struct {
	from, to      *life
	asked, answer bytes.Buffer
	served        bool
}

func (c *simStream) Write(p []byte) (int, error) { return c.asked.Write(p) }
func (c *simStream) Close() error                { return nil }

func (c *simStream) Read(p []byte) (int, error) {
	if s := c.from.sim; !c.served {
		c.served = true
		c.to.host.ServeStream(c.from.node.id, struct {
			io.Reader
			io.Writer
			io.Closer
		}{&c.asked, &c.answer, c})
		if !s.healed && s.chance(0.25) {
			s.note("snapshot cut off")
			c.answer.Truncate(s.rng.IntN(c.answer.Len() + 1))
		}
	}
	return c.answer.Read(p)
}
