package broker

import (
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/clock"
)

// watch is a run of deliveries that must be settled in time.
type watch struct {
	firstTag, lastTag uint64
	since, timeout    int64
}

func (s *Session) watch(firstTag, lastTag uint64, now, timeout int64) {
	if timeout == 0 || s.proxy {
		return
	}
	if last := len(s.watched) - 1; last >= 0 && s.watched[last] == (watch{s.watched[last].firstTag, firstTag - 1, now, timeout}) {
		s.watched[last].lastTag = lastTag
	} else {
		s.watched = append(s.watched, watch{firstTag, lastTag, now, timeout})
	}
}

// Watching reports whether the owner should call Overdue, about once a second.
func (s *Session) Watching() bool { return len(s.watched) > 0 }

// Overdue returns the consumer timeout that a delivery has outlasted, or zero.
func (s *Session) Overdue(at time.Time) (timeout time.Duration) {
	now := clock.At(at) + s.client.vhost.broker.clock.shift
	s.watched = slices.DeleteFunc(s.watched, func(w watch) bool {
		held := s.unacked.hasAny(w.firstTag, w.lastTag)
		if held && now > w.since+w.timeout {
			timeout = time.Duration(w.timeout) * time.Millisecond
		}
		return !held
	})
	return timeout
}
