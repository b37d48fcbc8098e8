package netio

import (
	"cmp"
	"time"
)

const (
	// pollWindow is the longest that a loop polls without finding work. It is about twice the CPU time of a sleep and a wake-up.
	pollWindow = 50 * time.Microsecond
	// Work within minGap of the last was waiting already, and says nothing about the gaps.
	minGap = 2 * time.Microsecond
	// A short gap scores one and a long gap loses missPenalty, so a loop stays awake while four gaps in five are short.
	awakeScore, maxScore, missPenalty = 16, 32, 4
	// A loop stops polling for backOff once other threads have had contentionLimit more than one part in toleratedShare of its core.
	contentionLimit, toleratedShare = 10 * time.Millisecond, 8
	backOff                         = 2 * time.Second
)

// idlePolicy decides what a loop does when it runs out of work. It sleeps, unless work has lately come at short gaps.
// Then it polls, which saves the time of a wake-up, or with Options.StreamDelay it pauses, so that work gathers.
type idlePolicy struct {
	pause   time.Duration
	mayPoll func() bool

	score    int
	lastWork instant // when it ended
	busy     bool    // there has been work since the last poll

	allowed    bool
	nextCheck  instant // of allowed
	contention time.Duration
	lastYield  instant
}

// worked notes a turn, and reports whether the loop should stay awake after it.
func (p *idlePolicy) worked(began, ended instant) bool {
	switch gap := began - p.lastWork; {
	case gap > cmp.Or(p.pause, pollWindow):
		p.score = max(p.score-missPenalty, 0)
	case gap > minGap:
		p.score = min(p.score+1, maxScore)
	}
	p.lastWork, p.busy = ended, true
	if p.score >= awakeScore && ended >= p.nextCheck && p.mayPoll != nil {
		p.allowed, p.nextCheck = p.mayPoll(), ended+backOff
	}
	return p.expectsWork(ended)
}

func (p *idlePolicy) expectsWork(now instant) bool {
	return p.score >= awakeScore && (p.pause > 0 || p.allowed && now-p.lastWork < pollWindow)
}

// pass spends the moment between two polls, and reports whether the next one should be kept from sleeping.
func (p *idlePolicy) pass() (stayAwake bool) {
	now := sinceEpoch()
	switch {
	case !p.expectsWork(now):
		return false
	case p.busy:
		p.busy = false
		return true
	case p.pause > 0:
		time.Sleep(p.pause)
		p.lastWork = sinceEpoch()
		return false
	}
	yieldCore()
	p.yielded(now, sinceEpoch())
	return true
}

// yielded notes for how long the loop was without its core, which it offers to other threads after each empty poll.
func (p *idlePolicy) yielded(began, ended instant) {
	p.contention = max(p.contention-(began-p.lastYield)/toleratedShare, 0)
	p.lastYield = began
	if lost := ended - began; lost > minGap {
		p.contention += lost
	}
	if p.contention > contentionLimit {
		p.allowed, p.nextCheck, p.contention = false, ended+backOff, 0
	}
}
