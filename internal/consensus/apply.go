package consensus

import (
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	// A job ends after jobEntries or jobBytes, so that progress is reported and a loss of leadership is noticed.
	jobEntries = 4096
	jobBytes   = 4 << 20
	retryPause = 100 * time.Millisecond
	// lookAheadDelay is how long a follower gathers entries for a machine that looks ahead.
	lookAheadDelay = 50 * time.Millisecond
)

// applier hands a machine one job at a time, on a goroutine that lasts as long as the job.
type applier struct {
	// applied is beyond the log for a moment after Restore.
	applied       uint64
	busy          bool
	announcedTerm uint64 // the argument of the last call of Machine.Lead
	// mustSync keeps the machine from leading until a founder's first state is durable.
	mustSync, syncing bool
	failures          int
	retryAt           time.Duration
	// A follower gathers entries until gatherUntil, and its machine has looked ahead up to shown.
	gatherUntil time.Duration
	shown       uint64

	offer  *pb.Message // a snapshot to fetch
	queued bool        // in the host's fetchQueue
	// restoring is set while a snapshot is fetched.
	restoring bool
}

func (r *replica) failing() bool { return r.failures > 0 }

type job struct {
	group   *Group
	entries []slot
	ahead   [][]byte // for Lookahead
	origin  uint64
	// leaderTerm is the term in which the machine believes that it leads, or zero.
	// It is told next after the entries.
	leaderTerm, next uint64
	aligned          *Members

	done    int
	results []submitResult
	failure error
}

type submitResult struct {
	serial uint64
	err    error
}

// call runs work on another goroutine, and then finish on the loop. Each is skipped if the group has stopped.
func (r *replica) call(work, finish func()) {
	g, h := r.group, r.host
	h.spawn(func() {
		ran := false
		g.gate.pass(func() { work(); ran = true })
		if ran {
			h.run(func() {
				if r.group == g {
					finish()
					r.touch()
				}
			})
		}
	})
}

func (r *replica) dispatch() {
	if r.busy {
		return
	}
	if r.mustSync && r.node != nil && r.due(r.retryAt) {
		r.syncMachine()
	}
	if r.offer != nil && r.node != nil && r.announcedTerm == 0 && r.fetch() {
		return
	}
	slots, ahead := r.nextEntries()
	next := r.leaderTerm()
	if r.announcedTerm != 0 && next != r.announcedTerm {
		next = 0
	}
	aligned := next != 0 && r.nowAligned()
	if len(slots)+len(ahead) == 0 && next == r.announcedTerm && !aligned {
		return
	}
	j := &job{group: r.group, ahead: ahead, origin: r.origin, leaderTerm: r.announcedTerm, next: next, entries: make([]slot, len(slots))}
	if aligned {
		j.aligned = &Members{slices.Clone(r.desired.voters), slices.Clone(r.desired.learners), r.desired.version}
	}
	for i, s := range slots {
		j.entries[i] = *s
	}
	r.busy = true
	r.call(j.run, func() { r.finish(j) })
}

// nextEntries returns the entries that are to be applied now, and the data of those that are to be shown first.
// A follower applies only what it has shown in an earlier job, so that its machine always sees some way beyond.
func (r *replica) nextEntries() (slots []*slot, ahead [][]byte) {
	if r.node == nil || r.applied >= r.committed || !r.due(r.retryAt) {
		return nil, nil
	}
	if _, looksAhead := r.group.opts.Machine.(Lookahead); !looksAhead || r.leading != nil || r.announcedTerm != 0 {
		return r.jobSlots(r.applied, r.committed), nil
	}
	r.shown = max(r.shown, r.applied)
	for len(slots)+len(ahead) == 0 && r.gathered() {
		slots = r.jobSlots(r.applied, r.shown)
		for _, s := range r.jobSlots(r.shown, r.committed) {
			r.shown = s.index
			if s.kind == entryProposed && !s.onDiskOnly() {
				ahead = append(ahead, s.data)
			}
		}
		r.gatherUntil = 0
	}
	return slots, ahead
}

// jobSlots returns as many of the slots between two indexes as one job takes.
func (r *replica) jobSlots(after, upTo uint64) []*slot {
	slots := r.between(after, min(upTo, after+jobEntries))
	if over := slices.IndexFunc(slots, func(s *slot) bool { return s.total-slots[0].total > jobBytes }); over > 0 {
		return slots[:over]
	}
	return slots
}

// gathered reports whether a follower's next job is due.
func (r *replica) gathered() bool {
	if r.gatherUntil == 0 {
		r.gatherUntil = r.host.now + lookAheadDelay
	}
	return r.committed-r.shown >= jobEntries || r.bytesBetween(r.shown, r.committed) >= jobBytes || r.due(r.gatherUntil)
}

func (j *job) announceTerm(leaderTerm uint64) {
	if leaderTerm != j.leaderTerm {
		j.leaderTerm = leaderTerm
		j.group.opts.Machine.Lead(leaderTerm)
	}
}

func (j *job) run() {
	g := j.group
	reader := g.host.wal.log.NewReader()
	defer reader.Release()
	if len(j.ahead) > 0 {
		g.opts.Machine.(Lookahead).LookAhead(j.ahead)
	}
	for i := range j.entries {
		e := &j.entries[i]
		if g.gate.closed.Load() {
			return
		}
		if j.leaderTerm != 0 && e.term != j.leaderTerm {
			j.announceTerm(0)
		}
		if e.onDiskOnly() {
			var err error
			e.data, err = readEntry(&reader, e.at)
			if err != nil {
				if e.at.Segment() >= g.host.first.Load() { // or else it has been moved meanwhile
					g.host.fail(err)
				}
				break
			}
		}
		j.failure = j.apply(e)
		if j.failure != nil {
			j.next, j.aligned = 0, nil
			break
		}
		j.done++
		g.progress.Add(1)
	}
	j.announceTerm(j.next)
	if j.aligned != nil {
		g.opts.Machine.Aligned(*j.aligned)
	}
}

func (j *job) apply(e *slot) (failure error) {
	machine, index := j.group.opts.Machine, machineIndex(e.index, e.term)
	switch e.kind {
	case entryProposed:
		_, failure = machine.Apply(index, e.data, e.term == j.leaderTerm)
	case entrySubmitted:
		var err error
		origin, serial := readTicket(e.data)
		err, failure = machine.Apply(index, e.data[ticketSize:], false)
		if failure == nil && origin == j.origin {
			j.results = append(j.results, submitResult{serial, err})
		}
	}
	return failure
}

func (r *replica) finish(j *job) {
	r.busy, r.announcedTerm, r.waited = false, j.leaderTerm, 0
	if j.done > 0 {
		r.failures = 0
		last := &j.entries[j.done-1]
		for _, s := range r.between(r.applied, last.index) {
			if s.at != 0 {
				s.buffer.Release()
			}
		}
		r.setApplied(last.index)
		r.recordResults(j.results, last.term)
	}
	if j.failure != nil {
		if r.failures == 0 {
			r.host.logger.Error("cannot apply a replicated entry; trying again", "group", r.id, "error", j.failure)
		}
		r.failures, r.retryAt = r.failures+1, r.host.now+pause(retryPause, min(r.failures, 4))
		if r.leading != nil {
			r.leading.resigning = true
		}
	}
}

func (r *replica) setApplied(index uint64) {
	for _, s := range r.between(r.applied, index) {
		s.evict()
	}
	r.applied = max(r.applied, index)
}

func (g *Group) sync() error {
	g.syncing.Lock()
	defer g.syncing.Unlock()
	return g.opts.Machine.Sync()
}

func (r *replica) syncMachine() {
	if r.syncing {
		return
	}
	r.syncing = true
	g, applied := r.group, r.applied
	var err error
	r.call(func() { err = g.sync() }, func() {
		r.syncing = false
		if err == nil {
			r.synced, r.mustSync = max(r.synced, applied), false
			return
		}
		r.host.logger.Warn("cannot sync a replica", "group", r.id, "error", err)
		r.retryAt = r.host.now + retryPause
	})
}
