package admin

import (
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/clock"
	"github.com/leveretmq/leveret/internal/tasks"
)

const (
	// The sampler runs every busyTick while clients are active. While none is, its interval grows to idleTick.
	busyTick = time.Second
	idleTick = 16 * time.Second
	// minTick is how many milliseconds must pass between two samples, whoever asks for them.
	minTick = 900

	// queuesPerSecond bounds the cost of sweeps: with more queues than this they come less often.
	queuesPerSecond = 25_000
	// MaxQueueHistories is how many queues keep history at once.
	MaxQueueHistories = 256
	maxVHostHistories = 64
	// interestSpan is how many milliseconds the things of a kind go on being swept after anybody last read one.
	interestSpan = 600_000
)

// onDemand are meters that are swept only while somebody reads them.
type onDemand[K comparable] struct {
	meters[K]
	wantedUntil int64
	visit       func(yield func(K, *Stats))
}

func (d *onDemand[K]) tick(now int64) {
	if now <= d.wantedUntil {
		d.sweep(now, d.visit)
	} else if d.swept != 0 {
		d.meters = meters[K]{maxLong: d.maxLong}
	}
}

type exchangeKey struct{ vhost, name string }

// sampler keeps rates and history. It reads the broker's counters, so that no message pays for them.
type sampler struct {
	broker *broker.Broker
	node   Node
	wake   tasks.Signal
	quit   chan struct{}
	done   sync.WaitGroup

	mu          sync.Mutex
	whole       *series
	busy        bool // clients did something before the last sample
	queuesStale bool // and since the last sweep of the queues
	queues      meters[uint64]
	vhosts      onDemand[string]
	exchanges   onDemand[exchangeKey]
	connections onDemand[uint64]
	channels    onDemand[uint64]
}

func startSampler(b *broker.Broker, node Node) *sampler {
	s := &sampler{broker: b, node: node, wake: tasks.NewSignal(), quit: make(chan struct{})}
	s.queues.maxLong, s.vhosts.maxLong = MaxQueueHistories, maxVHostHistories
	s.vhosts.visit, s.exchanges.visit = s.visitVHosts, s.visitExchanges
	s.connections.visit, s.channels.visit = s.visitConnections, s.visitChannels
	s.done.Go(s.run)
	return s
}

func (s *sampler) stop() {
	close(s.quit)
	s.done.Wait()
}

func (s *sampler) run() {
	s.mu.Lock()
	if s.queues.swept == 0 {
		s.queues.sweep(clock.Now(), s.visitQueues) // so that recovered messages do not look like traffic
	}
	s.mu.Unlock()
	timer := time.NewTimer(busyTick)
	defer timer.Stop()
	pause := busyTick
	for {
		select {
		case <-s.quit:
			return
		case <-s.wake:
			pause = busyTick
		case <-timer.C:
			s.broker.RefreshStats()
			s.mu.Lock()
			s.refresh()
			pause = min(2*pause, idleTick)
			if s.busy || s.queuesStale {
				pause = busyTick
			}
			s.mu.Unlock()
		}
		timer.Reset(pause)
	}
}

// refresh needs mu. It takes a sample unless the last one is recent, and reports whether it did.
func (s *sampler) refresh() bool {
	now := clock.Now()
	if s.whole != nil && now-s.whole.observed < minTick {
		return false
	}
	totals, status := s.broker.Totals(""), s.node.Status()
	var f Stats
	f.addTotals(totals)
	f.setResources(&status)
	if s.whole == nil {
		s.whole = newSeries(now, string(f.pack(nil)))
		s.whole.long = true
		s.busy = true
	} else {
		before := unpack(s.whole.last().packed)
		s.busy = !slices.Equal(before[:RecvBytes], f[:RecvBytes])
		s.whole.observe(now, f.pack(nil))
	}
	s.queuesStale = s.queuesStale || s.busy
	switch {
	case !s.queuesStale:
		s.queues.hold(now)
	case now-s.queues.swept >= int64(totals.Queues)*minTick/queuesPerSecond:
		s.queues.sweep(now, s.visitQueues)
		s.queuesStale = false
	}
	s.vhosts.tick(now)
	s.exchanges.tick(now)
	s.connections.tick(now)
	s.channels.tick(now)
	return true
}

// lock takes mu for a reader. It brings the samples up to date, and wakes a sampler that has slowed down.
func (s *sampler) lock() {
	s.mu.Lock()
	if s.refresh() && s.busy {
		s.wake.Notify()
	}
}

func (s *sampler) visitQueues(yield func(uint64, *Stats)) {
	var f Stats
	for _, q := range s.broker.Queues("") {
		info := q.Info()
		f = queueStats(&info)
		yield(info.ID, &f)
	}
}

func (s *sampler) visitVHosts(yield func(string, *Stats)) {
	for _, v := range catalog.All[catalog.VHost](s.broker.Catalog()) {
		var f Stats
		f.addTotals(s.broker.Totals(v.Name))
		yield(v.Name, &f)
	}
}

func (s *sampler) visitExchanges(yield func(exchangeKey, *Stats)) {
	var f Stats
	for _, x := range s.broker.Exchanges("") {
		f = exchangeStats(&x)
		yield(exchangeKey{x.VHost, x.Name}, &f)
	}
}

func (s *sampler) visitConnections(yield func(uint64, *Stats)) {
	var f Stats
	for _, c := range s.broker.Connections("") {
		info := c.Info()
		f = connectionStats(&info)
		yield(info.ID, &f)
	}
}

func (s *sampler) visitChannels(yield func(uint64, *Stats)) {
	var f Stats
	for _, ch := range s.broker.Channels("") {
		f = channelStats(&ch)
		yield(ch.ID, &f)
	}
}

// read adds a thing's trend to a reading, and keeps its kind swept.
func (d *onDemand[K]) read(s *sampler, key K, into *Reading) {
	s.lock()
	defer s.mu.Unlock()
	d.wantedUntil = s.whole.observed + interestSpan
	if d.swept == 0 {
		d.tick(s.whole.observed)
	}
	d.meters.read(key, into)
}
