// Package store keeps queues in two shared logs: a durable one that is synced
// and recovered, and a scratch one that is neither. It knows no queue rules.
//
// Invariants:
//   - The log is the truth. A checkpoint only saves replaying it and remembers what was settled.
//   - A checkpoint never points past what is synced.
//   - A record is deleted only after whatever made it unneeded is durable.
//   - A settlement is never durable before a batch that began earlier, so
//     "store the copy, then settle the original" loses nothing.
//
// Lock order: a Batch between Begin and Commit, then one Queue, then the store's own locks.
package store

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

// Options configure a Store.
type Options struct {
	// Dir holds the durable log and the checkpoint. If it is nil, nothing is durable.
	Dir     segment.FS
	Scratch segment.FS
	NoSync  bool
	// SegmentSize and ScratchSize are the sizes of the two logs' files. Zero is the default.
	SegmentSize, ScratchSize int
	// Reserve is the disk space held back for settlements, checkpoints and compaction. Zero is one segment.
	Reserve int64
	// SyncDefinitions makes the definitions of the queues durable.
	SyncDefinitions func() error
	// Damaged, if set, is called for all damage. It is logged too, at a limited rate.
	Damaged func(Damage)
	Logger  *slog.Logger

	// A simulation replaces these, to control every step.
	Go       func(work func())
	Salt     func() uint64
	Throttle func() // between the steps of compaction
}

const (
	scratchLog = 0
	durableLog = 1
)

func logIndex(durable bool) int {
	if durable {
		return durableLog
	}
	return scratchLog
}

// Store is the two logs and the queues in them.
type Store struct {
	opts    Options
	logs    [2]*segment.Log
	work    sync.WaitGroup
	closing atomic.Bool

	queuesMu sync.Mutex
	queues   map[uint64]*Queue

	checkpoints checkpointer
	clock       clockKeeper
	compactor   compactor
	maintenance maintenance
	reserve     reserve
	damageLog   damageLog
}

// Open opens the logs. The caller then Adds the durable queues and calls Recover.
// If a file has a newer format, the error matches segment.ErrNewerFormat and nothing has been touched.
func Open(opts Options) (*Store, error) {
	s, err := openDurable(opts)
	if err != nil {
		return nil, err
	}
	s.logs[scratchLog], err = segment.Open(segment.Options{
		Dir: opts.Scratch, SegmentSize: s.opts.ScratchSize, Scratch: true, Go: opts.Go, Salt: opts.Salt,
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// CheckFormat fails as Open would for a newer format. It lets a caller find that out before it writes anything itself.
func CheckFormat(dir segment.FS) error {
	_, err := openDurable(Options{Dir: dir})
	return err
}

// openDurable only reads, and leaves no file open.
func openDurable(opts Options) (*Store, error) {
	opts.SegmentSize = cmp.Or(opts.SegmentSize, 32<<20)
	opts.ScratchSize = cmp.Or(opts.ScratchSize, 8<<20) // small, so that the few in use stay in the processor's cache
	opts.Reserve = cmp.Or(opts.Reserve, int64(opts.SegmentSize))
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Throttle == nil {
		opts.Throttle = throttle
	}
	if opts.SyncDefinitions == nil {
		opts.SyncDefinitions = func() error { return nil }
	}
	s := &Store{opts: opts, queues: map[uint64]*Queue{}, reserve: reserve{dir: opts.Dir, size: opts.Reserve}}
	if opts.Dir == nil {
		return s, nil
	}
	// Every sync waits for the definitions, so without room for them no space would ever come back.
	s.opts.SyncDefinitions = func() error { return s.reserve.retryWrite(0, opts.SyncDefinitions) }
	var err error
	s.logs[durableLog], err = segment.Open(segment.Options{
		Dir: opts.Dir, SegmentSize: opts.SegmentSize, NoSync: opts.NoSync,
		BeforeSync: s.opts.SyncDefinitions, WithReserve: s.reserve.retryWrite, Go: opts.Go, Salt: opts.Salt,
	})
	if err != nil {
		return nil, err
	}
	return s, s.readCheckpoint()
}

// Durable reports whether the store has a durable log.
func (s *Store) Durable() bool { return s.logs[durableLog] != nil }

func (s *Store) logOf(lane index.Lane) *segment.Log { return s.logs[logIndex(lane.Durable())] }

// Go runs work in the background. Close waits for it.
func (s *Store) Go(work func()) {
	if s.opts.Go == nil {
		s.work.Go(work)
		return
	}
	s.work.Add(1)
	s.opts.Go(func() {
		defer s.work.Done()
		work()
	})
}

// Err returns the failure that has stopped the durable log, if any.
func (s *Store) Err() error {
	if !s.Durable() {
		return nil
	}
	return s.logs[durableLog].Err()
}

// Synced reports whether a position from Commit is durable.
func (s *Store) Synced(at segment.Position) bool {
	return at == 0 || at <= s.logs[durableLog].Synced()
}

// AfterSync has w told once a position from Commit is durable, or cannot be.
func (s *Store) AfterSync(at segment.Position, w segment.Waiter) { s.logs[durableLog].AfterSync(at, w) }

// Sync makes everything so far durable.
func (s *Store) Sync() error {
	if !s.Durable() {
		return nil
	}
	if err := s.opts.SyncDefinitions(); err != nil {
		return err
	}
	return s.logs[durableLog].Sync()
}

// SyncDefinitions is that of the Options, and works on a full disk too.
func (s *Store) SyncDefinitions() error { return s.opts.SyncDefinitions() }

// Appended returns a position that covers every batch committed so far.
func (s *Store) Appended() segment.Position {
	if !s.Durable() {
		return 0
	}
	return s.logs[durableLog].Appended()
}

// Behind reports whether the disk is so far behind that publishers should wait for CatchUp.
func (s *Store) Behind() bool {
	log := s.logs[durableLog]
	return log != nil && (log.Backlog() > 2*int64(s.opts.SegmentSize) || log.AlmostFull())
}

// CatchUp blocks until the store is no longer Behind. It leaves a failure to the next batch.
func (s *Store) CatchUp() {
	if s.Durable() {
		s.logs[durableLog].AwaitRoom()
	}
	if s.Behind() {
		_ = s.Sync()
	}
}

func (s *Store) allQueues() []*Queue {
	s.queuesMu.Lock()
	queues := slices.AppendSeq(make([]*Queue, 0, len(s.queues)), maps.Values(s.queues))
	s.queuesMu.Unlock()
	return queues
}

// queuesByID gives an order that is the same in every run.
func (s *Store) queuesByID() []*Queue {
	queues := s.allQueues()
	slices.SortFunc(queues, func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
	return queues
}

// Close writes a last checkpoint, which says that the stop was clean. Nothing may use the store any more.
func (s *Store) Close() error {
	s.closing.Store(true)
	s.work.Wait()
	var err error
	if s.Durable() {
		if s.checkpoints.recovered {
			err = s.logs[durableLog].Trim()
			err = errors.Join(err, s.checkpoint(true))
		}
		err = errors.Join(err, s.logs[durableLog].Close())
	}
	s.logHeldDamage()
	if s.logs[scratchLog] == nil {
		return err
	}
	return errors.Join(err, s.logs[scratchLog].Close())
}
