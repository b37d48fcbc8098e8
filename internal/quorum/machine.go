package quorum

import (
	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/wire"
)

// machine is a replica as the state of its Raft group. Leader and followers apply the same entries by the same code.
type machine struct {
	*Replica
	records []record
	ahead   foresight

	// The queue's lock guards these. unsaved says that clients differ from what is stored.
	clients         clients
	letters         letters
	loaded, unsaved bool
}

// Lead implements consensus.Machine.
func (m *machine) Lead(term uint64) {
	m.ahead = foresight{}
	w := m.env.Workers.Borrow()
	defer m.env.Workers.Return(w)
	m.messages.Update(w, func() { m.lead(w, term) })
}

// load comes before the first entry. It has an effect only once.
func (m *machine) load() error {
	if m.loaded {
		return nil
	}
	saved, err := m.saved.load()
	if err != nil {
		return err
	}
	m.messages.Lock()
	defer m.messages.Unlock()
	if saved != nil {
		m.applyNote(saved)
	} else if err := m.messages.Stored.Index.Recount(); err != nil { // a follower of the first format could count too many bytes
		return err
	}
	m.loaded = true
	return nil
}

// Apply implements consensus.Machine.
func (m *machine) Apply(_ uint64, data []byte, own bool) (result, failure error) {
	var err error
	m.records, err = parseEntry(m.records[:0], data, m.ahead.needs)
	defer clear(m.records)
	if err != nil {
		return nil, err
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
			failure = m.store(w, j.proposed[0].author.skew, true)
			if failure == nil {
				j.applied(w)
			}
		} else {
			failure = m.store(w, m.skew(), false)
			m.messages.Stored.Index.Wake(w.Now) // a follower has no timer
		}
	})
	return nil, failure
}

// skew returns what converts the times of the entry that is being applied.
func (m *machine) skew() int64 {
	for i := len(m.records) - 1; i >= 0 && i >= len(m.records)-2; i-- { // only a run of settled messages comes after the author
		if m.records[i].kind == recordAuthor {
			return m.skewOf(m.records[i].author)
		}
	}
	return m.env.Clock.Skew()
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
func (m *machine) store(w *queue.Work, skew int64, own bool) error {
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
			// No sooner, for the entry's own messages can extend a chunk, or push it out of memory.
			if err := stored.Index.LoadEdges(rec.seq, rec.count); err != nil {
				return err
			}
			stored.SettleRange(rec.seq, rec.count)
		case recordMark:
			stored.Index.MarkRedelivered(rec.seq)
		case recordShare:
			m.clients.advance(&sender{Ticket: rec.ticket})
			m.unsaved = true
		case recordNote:
			m.applyNote(rec.note)
			m.unsaved = true
		case recordReturn:
			stored.NoteReturn(rec.seq, rec.returns, rec.until)
			if !own { // the leader's rules have counted it already
				stored.Index.SetReturns(rec.seq, uint32(rec.count), rec.returns, rec.until)
			}
		}
	}
	return nil
}

// applyNote and wholeNote need the queue's lock.
func (m *machine) applyNote(n *note) {
	m.clients.apply(n)
	m.letters.add(&m.messages.Stored.Index, n.letters)
}

func (m *machine) wholeNote() *note {
	n := m.clients.whole()
	n.letters = m.letters.list(&m.messages.Stored.Index)
	return n
}

// Aligned implements consensus.Machine.
func (m *machine) Aligned(consensus.Members) { m.supervisor.Aligned() }

// Sync implements consensus.Machine.
func (m *machine) Sync() error {
	if err := m.saveClients(); err != nil {
		return err
	}
	return m.env.Store.Sync()
}

func (m *machine) saveClients() error {
	var encoded []byte
	m.messages.Lock()
	if m.unsaved {
		encoded = wire.Encode(nil, m.wholeNote())
	}
	m.unsaved = false
	m.messages.Unlock()
	if encoded == nil {
		return nil
	}
	err := m.saved.save(encoded)
	if err != nil {
		m.messages.Lock()
		m.unsaved = true
		m.messages.Unlock()
	}
	return err
}
