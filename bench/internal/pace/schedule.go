// Package pace decides when a publisher may send: by a fixed schedule, or by the
// credit that comes back from consumers and confirms.
package pace

import "time"

// Schedule spreads a total rate evenly over time and over several publishers. It
// never slips, so a publisher that falls behind has its delay counted as latency.
type Schedule struct {
	Start      time.Duration
	Rate       int // messages a second, of all publishers together
	Publishers int
	Index      int // which publisher this is
}

// At returns when this publisher's message n should be sent.
func (s Schedule) At(n uint64) time.Duration {
	const second = uint64(time.Second)
	turn, rate := n*uint64(s.Publishers)+uint64(s.Index), uint64(s.Rate)
	return s.Start + time.Duration(turn/rate*second+(turn%rate*second+rate-1)/rate)
}

// Due returns how many of this publisher's messages should have been sent by now.
func (s Schedule) Due(now time.Duration) uint64 {
	if now < s.At(0) {
		return 0
	}
	elapsed, rate := now-s.Start, uint64(s.Rate)
	turn := uint64(elapsed/time.Second)*rate + uint64(elapsed%time.Second)*rate/uint64(time.Second)
	return (turn-uint64(s.Index))/uint64(s.Publishers) + 1
}
