package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// ledger checks that every machine of a group sees a prefix of one history. So whatever any has
// applied, let alone acknowledged, can neither be lost nor come twice.
type ledger struct {
	sim     *sim
	history []line
	items   []*item
	// floor is the highest term in which a proposal has been committed.
	floor      uint64
	looksAhead bool
}

type line struct {
	index uint64
	item  int
}

type item struct {
	data       []byte
	leaderTerm uint64 // zero if submitted
	previous   *item  // in its term
	committed  bool
	seenAhead  bool
	refused    bool // its caller was told that it had no effect
}

// page is a machine. It holds the first lines of the history.
type page struct {
	*member
	ledger        *ledger
	lines, synced int
	applied       uint64 // since it was started
	proposed      *item
	failUntil     time.Duration
}

func (l *ledger) machine(m *member) Machine {
	p := &page{member: m, ledger: l}
	if old, ok := m.state.(*page); ok {
		p.synced = old.synced
		p.lines = old.synced + l.sim.rng.IntN(old.lines-old.synced+1)*l.sim.rng.IntN(2)
	}
	m.state = p
	if l.looksAhead {
		return lookaheadPage{p}
	}
	return p
}

type lookaheadPage struct{ *page }

// LookAhead notes what it sees as committed, so the checks fail if any of it is lost.
func (p lookaheadPage) LookAhead(entries [][]byte) {
	for _, data := range entries {
		p.ledger.items[(&decoder{rest: data}).number()].seenAhead = true
	}
}

func (l *ledger) newItem() *item {
	it := &item{data: append(appendNumbers(nil, uint64(len(l.items))), make([]byte, l.sim.rng.IntN(600))...)}
	l.items = append(l.items, it)
	return it
}

type itemResult int

func (v itemResult) Error() string { return fmt.Sprint("the result on item ", int(v)) }

func (l *ledger) act(m *member) {
	s, p := l.sim, m.state.(*page)
	failed := func(err error) bool { return !s.quiet && (errors.Is(err, ErrNoMajority) || errors.Is(err, ErrUnknown)) }
	switch {
	case m.leaderTerm != 0 && s.chance(0.7):
		for range 1 + s.rng.IntN(4) {
			it := l.newItem()
			it.leaderTerm = m.leaderTerm
			if p.proposed != nil && p.proposed.leaderTerm == m.leaderTerm {
				it.previous = p.proposed
			}
			p.proposed = it
			m.running.Propose(m.leaderTerm, slices.Clone(it.data))
		}
	case s.chance(0.6):
		number, it := len(l.items), l.newItem()
		m.running.submit(context.Background(), it.data, func(err error) {
			it.refused = errors.Is(err, ErrNoMajority)
			if failed(err) {
				s.note(err.Error(), m.self, number)
			} else {
				s.tally["submitted"]++
				if !errors.Is(err, itemResult(number)) || !it.committed {
					s.failf("%v submits item %d, and gets %v", m.self, number, err)
				}
			}
		})
	default:
		before := len(l.history)
		m.running.barrier(context.Background(), func(err error) {
			if !failed(err) && (err != nil || p.lines < before) {
				s.failf("a barrier on %v gives %v with %d of %d lines", m.self, err, p.lines, before)
			}
		})
	}
}

func (l *ledger) check(members []*member) {
	for _, m := range members {
		if p := m.state.(*page); p.lines != len(l.history) {
			l.sim.failf("lost: %v has %d of %d lines", m.self, p.lines, len(l.history))
		}
		if p := m.state.(*page); m.leaderTerm != 0 && p.proposed != nil && p.proposed.leaderTerm == m.leaderTerm && !p.proposed.committed {
			l.sim.failf("%v still terms, but its proposal is gone", m.self)
		}
	}
	for number, it := range l.items {
		if it.seenAhead && !it.committed {
			l.sim.failf("item %d was seen ahead, and never applied", number)
		}
		if it.refused && it.committed {
			l.sim.failf("item %d took effect, though it was refused", number)
		}
	}
}

func (p *page) failing() bool {
	s := p.ledger.sim
	if !s.healed && s.chance(0.004) {
		s.note("machine fails", p.self)
		p.failUntil = s.now + s.upTo(2000*ms)
	}
	return s.now < p.failUntil
}

var errMachine = errors.New("the machine fails")

func (p *page) Apply(index uint64, data []byte, own bool) (result, failure error) {
	l, s, d := p.ledger, p.ledger.sim, decoder{rest: data}
	number := int(d.number())
	if number >= len(l.items) || !slices.Equal(data, l.items[number].data) {
		s.failf("invented: %v is given %x", p.self, data)
		return nil, nil
	}
	it, now := l.items[number], line{index, number}
	if index <= p.applied || own != (p.leaderTerm != 0 && it.leaderTerm == p.leaderTerm) || (p.leaderTerm != 0 && it.leaderTerm != 0 && !own) {
		s.failf("%v in term %d is given index %d after %d, of term %d, with own %v", p.self, p.leaderTerm, index, p.applied, it.leaderTerm, own)
	}
	if p.failing() {
		return nil, errMachine
	}
	p.applied = index
	if p.lines > 0 && index <= l.history[p.lines-1].index {
		if !slices.Contains(l.history, now) {
			s.failf("lost: %v is given %v again, which is not in the history", p.self, now)
		}
		return nil, nil
	}
	if p.lines == len(l.history) {
		if it.committed || (it.previous != nil && !it.previous.committed) || (it.leaderTerm != 0 && it.leaderTerm < l.floor) {
			s.failf("item %d is committed twice or out of order", number)
		}
		it.committed, l.floor, l.history = true, max(l.floor, it.leaderTerm), append(l.history, now)
	}
	if l.history[p.lines] != now {
		s.failf("lost: %v is given %v, where others had %v", p.self, now, l.history[p.lines])
	}
	p.lines++
	return itemResult(number), nil
}

func (p *page) Have() []byte { return appendNumbers(nil, uint64(p.lines)) }

func (p *page) Snapshot(have []byte, w io.Writer) error {
	d := decoder{rest: have}
	_, err := w.Write(make([]byte, max(p.lines-int(d.number()), 0))) // a byte stands for each line
	return err
}

func (p *page) Restore(r io.Reader) error {
	p.ledger.sim.note("snapshot", p.group.id, p.self)
	if p.leaderTerm != 0 {
		p.ledger.sim.failf("%v is restored while it leads", p.self)
	}
	n, err := io.Copy(io.Discard, r)
	p.lines += int(n)
	return err
}

func (p *page) Sync() error {
	p.ledger.sim.tally["machine synced"]++
	if p.failing() {
		return errMachine
	}
	p.synced = p.lines
	return nil
}
