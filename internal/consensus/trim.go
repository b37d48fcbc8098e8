package consensus

import (
	"errors"
	"time"
)

const trimPause = 100 * time.Millisecond

// trim frees the oldest segments. What a machine has synced is forgotten, and the rest is written
// again. Until the log has grown to its limit, it prefers to wait for machines and followers.
func (h *Host) trim() {
	first := h.first.Load()
	wanted := max(h.active+1-min(h.sizes.keptSegments, h.active), min(h.condemned+1, h.active))
	if h.trimming || wanted <= first {
		return
	}
	cut := wanted
	h.each(func(r *replica) { cut = min(cut, r.firstPinnedSegment(wanted)) })
	if h.active-first >= h.sizes.mostSegments {
		cut = max(cut, h.active-h.sizes.mostSegments+1)
	}
	moving := 0
	h.each(func(r *replica) {
		for _, s := range r.toMove(cut) {
			moving += s.size + entryOverhead
		}
	})
	// A trim must free more than it writes, or a log of nothing but live records would be rewritten for ever.
	if cut > first && (2*moving <= int(cut-first)*h.sizes.segment || h.condemned >= first) {
		h.each(func(r *replica) { r.moveRecords(cut) })
		h.saveHistory()
		h.trimming = true
		h.onceDurable(func() { h.reclaim(cut) })
	} else if cut < wanted {
		h.trimming = true
		h.after(trimPause, h.trimAgain)
	}
}

func (h *Host) trimAgain() {
	h.trimming = false
	h.trim()
}

func (s *slot) below(cut uint32) bool { return s.at != 0 && s.at.Segment() < cut }

// lastBelow returns the highest index whose record lies in a segment below cut, or else the base.
func (s *stored) lastBelow(cut uint32) uint64 {
	for i := len(s.slots) - 1; i >= 0; i-- {
		if e := s.slots[i]; e.below(cut) {
			return e.index
		}
	}
	return s.base
}

// firstPinnedSegment returns the first segment below cut with an entry that the machine has yet to sync or a
// follower to receive, or else cut. It starts a sync of the machine if one is needed.
func (r *replica) firstPinnedSegment(cut uint32) uint32 {
	if r.node == nil || len(r.slots) == 0 {
		return cut
	}
	upTo := min(r.lastBelow(cut), r.committed)
	if r.failing() {
		upTo = min(upTo, r.applied)
	}
	if r.synced < min(upTo, r.applied) {
		r.syncMachine()
	}
	for _, s := range r.between(min(r.synced, r.slowestFollower()), upTo) {
		if s.below(cut) {
			cut = s.at.Segment()
		}
	}
	return cut
}

// toMove returns the entries below cut that cannot be forgotten.
func (r *replica) toMove(cut uint32) (slots []*slot) {
	for _, s := range r.between(min(r.synced, r.committed), r.last()) {
		if s.below(cut) {
			slots = append(slots, s)
		}
	}
	return slots
}

// moveRecords rewrites what the replica still needs from the segments below cut.
func (r *replica) moveRecords(cut uint32) {
	upTo := r.lastBelow(cut)
	if upTo == r.base && (r.stateIn == 0 || r.stateIn >= cut) {
		return
	}
	r.forget(min(upTo, r.synced, r.committed))
	for _, s := range r.toMove(cut) {
		s.buffer = nil // the writer may read its data after it has been applied
		r.saveEntry(kindMoved, s, 0)
	}
	r.saveState()
}

// reclaim removes the segments below cut, which nothing durable needs any more.
func (h *Host) reclaim(cut uint32) {
	log := h.wal.log
	h.spawn(func() {
		err := head{cut, log.Synced()}.write(h.opts.Dir)
		moved := err == nil
		if moved {
			h.first.Store(cut)
		}
		for _, s := range log.Segments() {
			if moved && s.ID < cut {
				err = errors.Join(err, log.Reclaim(s.ID))
			}
		}
		if err != nil {
			h.logger.Warn("cannot trim the replication log", "error", err)
			h.after(time.Second, h.trimAgain)
			return
		}
		h.post(h.trimAgain)
	})
}
