package store

import (
	"errors"
	"sync/atomic"

	"github.com/leveretmq/leveret/segment"
)

// Intervals, in milliseconds.
const (
	syncInterval       = 100 // for what nobody waits on: settlements, and publishes without confirms
	checkpointInterval = 5000
	evictInterval      = 2000
	trimInterval       = 5000
	refillInterval     = 1000
)

// periodicTask is background work that never overlaps itself.
type periodicTask struct {
	running atomic.Bool
	due     int64 // only Tick touches it
}

type maintenance struct {
	sync, damage                           int64
	checkpoint, evict, trim, packs, refill periodicTask
	reserveFailed                          atomic.Bool
	failureLogged                          bool
	// Only the checkpoint task touches these.
	lastCheckpoint int64
	lastFailure    string
}

// Tick starts, in the background, whatever maintenance is due. Call it from one
// goroutine, every 100 ms or more often, with the time in milliseconds.
func (s *Store) Tick(now int64) {
	u := &s.maintenance
	if err := s.Err(); err != nil && !u.failureLogged {
		u.failureLogged = true
		s.opts.Logger.Error("storage has failed: every publish is refused until the broker is restarted", "error", err)
	}
	if s.Durable() {
		if now >= u.sync {
			u.sync = now + syncInterval
			s.logs[durableLog].SyncSoon()
		}
		s.start(&u.checkpoint, now, 50, func() { s.checkpointIfDue(now) })
		if !s.reserve.whole.Load() {
			s.start(&u.refill, now, refillInterval, s.refill)
		}
	}
	if now >= u.damage {
		u.damage = now + damageInterval
		s.logHeldDamage()
	}
	s.start(&u.evict, now, evictInterval, s.evict)
	s.start(&u.trim, now, trimInterval, s.trim)
	s.start(&u.packs, now, s.compactor.interval(), func() { s.compact(now) })
}

func (s *Store) start(c *periodicTask, now, interval int64, work func()) {
	if now < c.due || s.closing.Load() || !c.running.CompareAndSwap(false, true) {
		return
	}
	c.due = now + interval
	s.Go(func() {
		defer c.running.Store(false)
		work()
	})
}

// checkpointIfDue bounds both the replay after a crash and the wait for disk
// space, while keeping checkpoints a small share of what is written.
func (s *Store) checkpointIfDue(now int64) {
	u, log := &s.maintenance, s.logs[durableLog]
	if log.Err() != nil {
		return
	}
	from, size, lostNotes := s.lastCheckpoint()
	var freed int64
	stale := lostNotes != log.LostNotes()
	for _, info := range log.Segments() {
		if !info.Held && !info.Active {
			stale = true
			if !info.Damaged { // that one waits for its copy to be kept
				freed += info.Size
			}
		}
	}
	synced := log.Synced()
	replay := int64(synced.Segment()-from.Segment()) * int64(s.opts.SegmentSize)
	worthwhile := (max(replay, freed) > 32*int64(size) || freed > 0 && s.Full() || s.clock.stepped()) && u.lastFailure == ""
	overdue := (synced > from+segment.Position(idleGrowth) || stale || s.clock.stepped()) && now >= u.lastCheckpoint+checkpointInterval
	if !worthwhile && !overdue {
		return
	}
	u.lastCheckpoint = now
	if err := s.checkpoint(false); err == nil {
		u.lastFailure = ""
	} else if u.lastFailure != err.Error() {
		u.lastFailure = err.Error()
		s.opts.Logger.Error("cannot write a checkpoint, so no disk space is being reclaimed", "error", err)
	}
}

// idleGrowth is what the log may add by itself after a checkpoint, in marks.
const idleGrowth = 64

func (s *Store) lastCheckpoint() (from segment.Position, size int, lostNotes uint64) {
	c := &s.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.from, c.size, c.lostNotes
}

func (s *Store) evict() {
	for _, q := range s.allQueues() {
		q.Lock()
		q.Index.Evict()
		q.Unlock()
	}
}

func (s *Store) trim() {
	err := s.logs[scratchLog].Trim()
	if s.Durable() {
		err = errors.Join(err, s.logs[durableLog].Trim())
	}
	if err != nil {
		s.opts.Logger.Warn("cannot tidy the message files", "error", err)
	}
}
