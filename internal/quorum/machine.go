package quorum

import (
	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/store"
)

// machine is a replica as the state of its Raft group. Leader and followers apply the same entries by the same code.
type machine struct {
	*Replica
	records []record
	ahead   settledRuns
}

// Lead implements consensus.Machine.
func (m *machine) Lead(term uint64) {
	w := m.env.Workers.Borrow()
	defer m.env.Workers.Return(w)
	m.messages.Update(w, func() {
		m.journal.reset(term)
		m.messages.Reset(w, term != 0)
		m.supervisor.Leading(term)
	})
	m.messages.ResumeDeletion()
}

// Apply implements consensus.Machine.
func (m *machine) Apply(_ uint64, data []byte, own bool) (result, failure error) {
	var err error
	m.records, err = parseEntry(m.records[:0], data)
	defer clear(m.records)
	if err != nil {
		return nil, err
	}
	if !own {
		m.ahead.skip(m.records)
	}
	w := m.env.Workers.Borrow()
	defer m.env.Workers.Return(w)
	batch := &w.Batch.Store
	m.stage(batch)
	if m.env.Store.Behind() {
		m.env.Store.CatchUp()
	}
	if err := batch.Begin(); err != nil {
		return nil, err
	}
	defer m.env.Timers.NoteActivity()
	defer batch.Commit()
	m.messages.Update(w, func() {
		if j := &m.journal; own && len(j.proposed) > 0 {
			m.store(w, j.proposed[0].skew, own)
			j.applied(w)
		} else {
			m.store(w, m.env.Clock.Skew(), own)
			m.messages.Stored.Index.Wake(w.Now) // a follower has no timer
		}
	})
	return nil, nil
}

func (m *machine) stage(batch *store.Batch) {
	for i := range m.records {
		rec := &m.records[i]
		if rec.kind != recordEnqueue {
			continue
		}
		rec.ref = batch.Add(&rec.message, true, 1)
		if rec.until != 0 {
			batch.PlanWaits(rec.ref, 1)
		}
	}
}

// store needs the queue's lock, and the batch begun. It takes what converts the entry's times.
func (m *machine) store(w *queue.Work, skew int64, own bool) {
	stored := &m.messages.Stored
	for i := range m.records {
		rec := &m.records[i]
		rec.until = shifted(rec.until, skew)
		if rec.kind != recordEnqueue {
			continue
		}
		next := stored.Index.Next(rec.seq.Lane())
		if rec.seq < next { // it has been applied before
			continue
		}
		if rec.seq > next {
			stored.Index.SkipTo(rec.seq)
		}
		m.messages.Insert(w, rec.ref, queue.Admission{
			Deadline: shifted(rec.deadline, skew), Until: rec.until,
			Size: uint32(len(rec.message.Body)), Priority: rec.seq.Lane().Priority(), Grouped: rec.grouped,
		})
	}
	w.Batch.Store.Log(stored)
	w.Batch.Store.LogWaits(stored)
	for i := range m.records {
		switch rec := &m.records[i]; rec.kind {
		case recordSettle:
			stored.SettleRange(rec.seq, rec.count)
		case recordReturn:
			stored.NoteReturn(rec.seq, rec.returns, rec.until)
			if !own { // the leader's rules have counted it already
				stored.Index.SetReturns(rec.seq, uint32(rec.count), rec.returns, rec.until)
			}
		}
	}
}

// Aligned implements consensus.Machine.
func (m *machine) Aligned(consensus.Members) { m.supervisor.Aligned() }

// Sync implements consensus.Machine.
func (m *machine) Sync() error { return m.env.Store.Sync() }
