package index

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

// memoryLog is a Storage that keeps runs as the log would.
type memoryLog struct {
	runs  []Run // by link, less one
	holds int
}

func newQueue(runs []Run) (*Queue, *memoryLog) {
	log := &memoryLog{runs: slices.Clone(runs)}
	return &Queue{Storage: log}, log
}

func (l *memoryLog) Retain(Lane, uint32)  { l.holds++ }
func (l *memoryLog) Release(Lane, uint32) { l.holds-- }

func (l *memoryLog) Load(span *Span, entries []Entry) error {
	for link, missing := span.Link, span.Count; missing > 0; {
		run := l.runs[link-1]
		missing -= len(run.Entries)
		if run.First != span.First+Seq(missing) {
			return fmt.Errorf("run %x does not fit span %x", run.First, span.First)
		}
		copy(entries[missing:], run.Entries)
		link = run.Link
	}
	return nil
}

func (l *memoryLog) write(run Run) uint32 {
	run.Entries = slices.Clone(run.Entries)
	l.runs = append(l.runs, run)
	return uint32(len(l.runs))
}

type status int

const (
	ready status = iota
	taken
	waiting
)

// message is the model's view. Its Offset is unique, and rises with arrival.
type message struct {
	Item
	deadline, until int64
	status          status
}

// model drives a Queue beside a plain list of messages in arrival order.
type model struct {
	t          *testing.T
	rng        *rand.Rand
	q          *Queue
	log        *memoryLog
	messages   []*message
	now        int64
	segment    uint32
	arrivals   uint32
	priorities int

	journal     []func(*Recovery) // what the durable log would replay
	state       []byte
	stateCovers int // how much of the journal the state includes
}

func (m *model) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *model) append() {
	if m.rng.IntN(6) == 0 {
		m.segment++
	}
	count, lane := 1+m.rng.IntN(8), Lane(m.rng.IntN(2*m.priorities))
	if m.rng.IntN(40) == 0 {
		count = ChunkSize + m.rng.IntN(100)
	}
	for range count {
		if count < ChunkSize && m.rng.IntN(2) == 0 {
			lane = Lane(m.rng.IntN(2 * m.priorities))
		}
		m.arrivals++
		entry := Entry{Offset: m.arrivals, Size: m.rng.Uint32N(1000)}
		if m.rng.IntN(4) == 0 {
			entry.Deadline = m.now + m.rng.Int64N(400)
		}
		seq := m.q.Append(lane, m.segment, entry, m.now)
		item := Item{Seq: seq, Segment: m.segment, Offset: entry.Offset, Size: entry.Size}
		m.messages = append(m.messages, &message{Item: item, deadline: entry.Deadline})
	}
	m.q.Log(func(run Run) uint32 {
		link, segment := m.log.write(run), m.segment
		run = m.log.runs[link-1]
		if run.First.Lane().Durable() {
			m.journal = append(m.journal, func(r *Recovery) {
				if skipped := r.Appended(run, segment, link); skipped != 0 {
					m.t.Fatalf("replay skipped %d messages", skipped)
				}
			})
		}
		return link
	})
}

func (m *model) expect(got Item, want *message) {
	m.t.Helper()
	got.Fresh = false
	if want == nil || got != want.Item {
		m.t.Fatalf("got %+v, want %+v", got, want)
	}
}

func (m *model) take() {
	var want *message
	for _, msg := range m.messages {
		if msg.status == ready && (want == nil || msg.Seq.Lane().Priority() > want.Seq.Lane().Priority()) {
			want = msg
		}
	}
	var item Item
	outcome := m.q.Take(m.now, &item)
	for ; outcome == Cold; outcome = m.q.Take(m.now, &item) {
		if m.rng.IntN(2) == 0 {
			m.must(m.q.LoadHead())
		} else if !m.prefetch(false) {
			m.t.Fatal("Take is cold and nothing is wanted")
		}
	}
	if outcome == Empty && want == nil {
		return
	}
	m.expect(item, want)
	if expired := want.deadline != 0 && want.deadline < m.now; expired != (outcome == Expired) {
		m.t.Fatalf("outcome %d at %d for %+v", outcome, m.now, want)
	}
	want.status = taken
	if m.rng.IntN(3) > 0 {
		m.settle(want)
	}
}

// prefetch can let the queue change between Wanted and Install, as it does during a real load.
func (m *model) prefetch(interrupted bool) bool {
	span, ok := m.q.Wanted()
	if !ok {
		return false
	}
	if interrupted {
		[]func(){m.append, m.expire, m.finish, m.q.Evict}[m.rng.IntN(4)]()
	}
	entries := make([]Entry, span.Count)
	m.must(m.log.Load(&span, entries))
	if interrupted && m.rng.IntN(4) == 0 {
		entries = nil
	}
	m.q.Install(&span, entries)
	return true
}

func (m *model) noteSettled(first Seq, count int) {
	if first.Lane().Durable() {
		m.journal = append(m.journal, func(r *Recovery) { r.Settled(first, uint64(count)) })
	}
}

func (m *model) settle(msg *message) {
	m.q.Settle(msg.Seq, msg.Size)
	m.q.Settle(msg.Seq, msg.Size) // a repeat does nothing
	m.noteSettled(msg.Seq, 1)
	i := slices.Index(m.messages, msg)
	m.messages = slices.Delete(m.messages, i, i+1)
}

// finish settles, requeues or postpones some taken messages, and now and then settles a ready one.
func (m *model) finish() {
	for _, msg := range slices.Clone(m.messages) {
		choice := m.rng.IntN(5)
		switch {
		case msg.status == ready && m.rng.IntN(len(m.messages)+1) == 0, msg.status == taken && choice < 2:
			m.settle(msg)
		case msg.status == taken && choice < 4:
			m.putBack(msg, choice == 3)
		}
	}
}

func (m *model) putBack(msg *message, later bool) {
	msg.Returns, msg.Redelivered = msg.Returns+1, true
	if got := m.q.CountReturn(msg.Seq); got != msg.Returns {
		m.t.Fatalf("%d returns, want %d", got, msg.Returns)
	}
	seq, returns, until := msg.Seq, msg.Returns, int64(0)
	msg.status = ready
	if later {
		until = m.now + 1 + m.rng.Int64N(200)
		m.q.Postpone(seq, msg.Size, until)
		msg.status, msg.until = waiting, until
		if msg.deadline != 0 {
			msg.until = min(until, msg.deadline+1)
		}
	} else {
		m.q.Requeue(seq, msg.Size)
	}
	m.journal = append(m.journal, func(r *Recovery) { r.Returned(seq, returns, until) })
}

func (m *model) wake() {
	m.q.Wake(m.now)
	for _, msg := range m.messages {
		if msg.status == waiting && msg.until <= m.now {
			msg.status = ready
		}
	}
}

// dropHead takes the first message that no one holds, even if it is waiting.
func (m *model) dropHead() {
	var head *message
	for _, msg := range m.messages {
		if msg.status != taken && (head == nil || msg.Seq.Lane().Priority() > head.Seq.Lane().Priority()) {
			head = msg
		}
	}
	m.must(m.q.WakeHead())
	if head != nil && head.status == waiting {
		m.endedEarly(head)
	}
	m.take()
}

func (m *model) endWaits() {
	for _, msg := range slices.Clone(m.messages) {
		if msg.status != waiting || m.rng.IntN(3) == 0 {
			continue
		}
		if m.rng.IntN(2) == 0 {
			m.settle(msg)
			continue
		}
		if until := m.q.EndWait(msg.Seq); until != msg.until {
			m.t.Fatalf("%+v waited until %d", msg, until)
		}
		m.endedEarly(msg)
	}
}

// endedEarly begins the journal anew, for a replay of it would have the message wait again.
func (m *model) endedEarly(msg *message) {
	msg.status, m.journal = ready, nil
	m.checkpoint()
}

func (m *model) expire() {
	m.now += m.rng.Int64N(60)
	m.wake()
	var items []Item
	for due := m.q.NextDue(); due != 0 && due <= m.now; due = m.q.NextDue() {
		var err error
		items, err = m.q.Expire(m.now, items)
		m.must(err)
	}
	slices.SortFunc(items, func(a, b Item) int { return cmp.Compare(a.Offset, b.Offset) })
	for _, msg := range m.messages {
		if msg.status == ready && msg.deadline != 0 && msg.deadline <= m.now {
			if len(items) == 0 {
				m.t.Fatalf("%+v did not expire at %d", msg, m.now)
			}
			m.expect(items[0], msg)
			items, msg.status = items[1:], taken
		}
	}
	if len(items) > 0 {
		m.t.Fatalf("%+v expired early", items)
	}
}

func (m *model) purge() {
	purged := map[Seq]bool{}
	m.q.Purge(func(first Seq, count int) {
		m.noteSettled(first, count)
		for i := range count {
			purged[first+Seq(i)] = true
		}
	})
	before := len(m.messages)
	m.messages = slices.DeleteFunc(m.messages, func(msg *message) bool { return msg.status != taken && purged[msg.Seq] })
	if before-len(m.messages) != len(purged) || m.q.Ready().Count != 0 {
		m.t.Fatalf("Purge told of %d messages, want %d", len(purged), before-len(m.messages))
	}
}

func (m *model) browse() {
	want := slices.SortedStableFunc(slices.Values(m.messages), func(a, b *message) int { return cmp.Compare(b.Seq.Lane(), a.Seq.Lane()) })
	var from Seq
	if len(want) > 0 && m.rng.IntN(2) == 0 {
		want = want[m.rng.IntN(len(want)):]
		from = want[0].Seq
	}
	m.must(m.q.Each(from, func(item Item, isReady bool) bool {
		m.expect(item, want[0])
		if isReady != (want[0].status == ready) {
			m.t.Fatalf("%+v is listed with ready=%v", want[0], isReady)
		}
		want = want[1:]
		return true
	}))
	if len(want) > 0 {
		m.t.Fatalf("Each left out %d messages", len(want))
	}
}

// walk goes a few messages at a time, as pages do.
func (m *model) walk() {
	want := slices.SortedStableFunc(slices.Values(m.messages), func(a, b *message) int {
		return cmp.Compare(b.Seq.Lane().Priority(), a.Seq.Lane().Priority())
	})
	var after Position
	for more := true; more; {
		more = false
		left := 1 + m.rng.IntN(700)
		m.must(m.q.Walk(new(sync.Mutex), after, func(got *Listed) bool {
			m.expect(got.Item, want[0])
			if got.Ready != (want[0].status == ready) || got.Waiting != (want[0].status == waiting) {
				m.t.Fatalf("%+v is listed as %+v", want[0], got)
			}
			want, after = want[1:], got.Position
			left--
			more = left == 0
			return !more
		}))
	}
	if len(want) > 0 {
		m.t.Fatalf("Walk left out %d messages", len(want))
	}
}

func (m *model) checkpoint() { m.state, m.stateCovers = m.q.AppendState(nil), len(m.journal) }

// restart replays from a point at or before the state, and perhaps all of that twice.
func (m *model) restart() {
	m.q, m.log = newQueue(m.log.runs)
	r := Recovery{Queue: m.q}
	if m.state != nil {
		m.must(r.State(m.state))
	}
	from := m.rng.IntN(m.stateCovers + 1)
	for range 1 + m.rng.IntN(2) {
		for _, step := range m.journal[from:] {
			step(&r)
		}
	}
	crashed := m.rng.IntN(2) == 0
	m.must(r.Finish(crashed))
	m.messages = slices.DeleteFunc(m.messages, func(msg *message) bool { return !msg.Seq.Lane().Durable() })
	for _, msg := range m.messages {
		msg.Redelivered = msg.Redelivered || crashed
		if msg.status == taken {
			msg.status = ready
		}
	}
	m.wake()
	m.journal = nil
	m.segment++
	m.checkpoint()
}

func (m *model) compareTotals() {
	var live, available, used Totals
	hasReady, due := false, int64(never)
	for _, msg := range m.messages {
		live.add(1, int64(msg.Size))
		if msg.status != taken {
			available.add(1, int64(msg.Size))
		}
		hasReady = hasReady || msg.status == ready
		if msg.status == waiting {
			due = min(due, msg.until)
		} else if msg.status == ready && msg.deadline != 0 {
			due = min(due, msg.deadline)
		}
	}
	holds := m.log.holds
	for u := range m.q.Usages {
		used.add(u.Totals.Count, u.Bytes)
		holds--
	}
	if m.q.Live() != live || used != live || m.q.Ready() != available || m.q.HasReady() != hasReady || holds != 0 {
		m.t.Fatalf("live %v, used %v, want %v; ready %v, want %v; %d stray holds", m.q.Live(), used, live, m.q.Ready(), available, holds)
	}
	if got := m.q.NextDue(); due != never && (got == 0 || got > due) {
		m.t.Fatalf("NextDue is %d, after %d", got, due)
	}
}

func TestQueueAgreesWithModel(t *testing.T) {
	for seed := range uint64(18) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{t: t, rng: rand.New(rand.NewPCG(seed, 0)), now: 5000, segment: 1, priorities: 1 + int(seed%3)*3}
			m.q, m.log = newQueue(nil)
			var steps []func()
			for _, s := range []struct {
				weight int
				step   func()
			}{
				{25, m.append}, {80, m.take}, {12, m.finish}, {6, m.expire}, {12, func() { m.q.Evict() }},
				{6, func() { m.prefetch(true) }}, {2, m.browse}, {2, m.walk}, {3, m.checkpoint}, {2, m.restart}, {1, m.purge},
				{4, m.dropHead}, {2, m.endWaits},
			} {
				steps = append(steps, slices.Repeat([]func(){s.step}, s.weight)...)
			}
			for range 1000 {
				steps[m.rng.IntN(len(steps))]()
				m.compareTotals()
			}
		})
	}
}
