package simulation

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/store"
)

const segmentSize = 8 << 10

// machine is one life of a broker, whose background work runs only when it is told to.
type machine struct {
	*broker.Broker
	catalog *catalog.Catalog
	client  *broker.Client
	worker  *broker.Worker
	now     int64

	tasks []func()
	// inline is for opening and closing, which wait for the work that they start.
	inline bool
	inTask bool
}

func boot(disk *simdisk.Disk, now int64, salt uint64, noSync bool) (m *machine, err error) {
	m = &machine{now: now, inline: true}
	m.catalog, err = catalog.Open(catalog.Options{Dir: disk.Dir("catalog")})
	if err != nil {
		return nil, err
	}
	m.Broker, err = broker.Open(broker.Options{
		Catalog: m.catalog, Now: func() int64 { return m.now }, Logger: slog.New(slog.DiscardHandler),
		Store: store.Options{
			Dir: disk.Dir("messages"), Scratch: disk.Dir("scratch"), SegmentSize: segmentSize, ScratchSize: segmentSize, Reserve: 4 * segmentSize,
			NoSync: noSync, Go: m.schedule, Salt: rand.New(rand.NewPCG(salt, 0)).Uint64, Throttle: func() {},
			Damaged: func(d store.Damage) {
				if !noSync {
					failf("damage was reported: queue %q, %v", d.Queue, d.Err)
				}
			},
		},
	})
	if err != nil {
		return nil, err
	}
	m.client, err = m.Connect(context.Background(), m.Users().Lookup("guest"), "/")
	m.worker, m.inline = m.NewWorker(), false
	m.worker.SetTime(now)
	return m, err
}

func (m *machine) schedule(work func()) {
	if m.inline {
		work()
	} else {
		m.tasks = append(m.tasks, work)
	}
}

func (m *machine) runTask(i int) {
	task := m.tasks[i]
	m.tasks, m.inTask = slices.Delete(m.tasks, i, i+1), true
	task()
	m.inTask = false
}

func (m *machine) quiesce() {
	for count := 0; len(m.tasks) > 0; count++ {
		m.runTask(0)
		if count > 100_000 {
			failf("background work never ends")
		}
	}
}

func (m *machine) pass(milliseconds int64) {
	m.now += milliseconds
	m.worker.SetTime(m.now)
	m.Tick()
}

// stop needs the sessions to be closed.
func (m *machine) stop() error {
	m.client.Close()
	m.Interrupt()
	m.quiesce()
	m.inline = true
	return errors.Join(m.Close(), m.catalog.Close())
}

// polled is a Waker for a session whose owner calls Deliver when it likes.
type polled struct{}

func (polled) Wake() {}
