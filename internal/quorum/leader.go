package quorum

import (
	"github.com/leveretmq/leveret/internal/queue"
)

// The methods here are for the links by which nodes use the queue. Those that name a term do nothing unless the replica leads in it.

// inTerm runs a change to the journal under the queue's lock, and reports whether it has.
func (r *Replica) inTerm(term uint64, change func(j *journal)) bool {
	r.messages.Lock()
	defer r.messages.Unlock()
	j := &r.journal
	if term == 0 || j.term != term || j.retired {
		return false
	}
	change(j)
	j.Flush()
	return true
}

// Leads reports whether the replica leads in a term.
func (r *Replica) Leads(term uint64) bool { return r.inTerm(term, func(*journal) {}) }

// Enter records that a node may hold messages, by a consumer or else by Get. None may be sent to it until the future is over.
func (r *Replica) Enter(term uint64, from queue.Origin, consumes bool) *queue.Future {
	f := r.env.NewFuture(1)
	if !r.inTerm(term, func(j *journal) { j.enter(from, consumes && r.autoDelete, f) }) {
		f.Resolve(nil, queue.ErrNotServing)
	}
	return f
}

func (j *journal) enter(from queue.Origin, uses bool, f *queue.Future) {
	run, listed := j.clients.consuming[from.Node]
	if listed && run != from.Run {
		j.markInherited()
	}
	if run != from.Run || uses && !j.clients.used {
		j.note(&note{consuming: []queue.Origin{from}, standing: standing{used: uses}})
	}
	j.Notify(f)
}

// Leave undoes Enter. With lost, it is not known what the node's clients had from earlier leaders.
func (r *Replica) Leave(term uint64, node uint32, lost bool) {
	r.inTerm(term, func(j *journal) {
		if lost {
			j.markInherited()
		}
		if _, listed := j.clients.consuming[node]; listed {
			j.note(&note{consuming: []queue.Origin{{Node: node}}})
		}
	})
}

// Activate ends the recovery with which a term begins. It fills in Used.
// After a restart an auto-delete queue waits for its next consumer, as on a lone node.
func (r *Replica) Activate(term uint64, recovery queue.Recovery, restarted bool) {
	var epoch uint64
	leads := r.inTerm(term, func(j *journal) {
		if restarted && j.clients.used && len(j.clients.consuming) == 0 {
			j.note(&note{unused: true})
		}
		epoch, recovery.Used = r.messages.Epoch(), j.clients.used
	})
	if leads {
		w := r.env.Workers.Borrow()
		defer r.env.Workers.Return(w)
		r.messages.Activate(w, epoch, recovery)
	}
}

// Judge says what the queue would make of a share with a ticket.
func (r *Replica) Judge(t queue.Ticket) queue.Verdict {
	r.messages.Lock()
	defer r.messages.Unlock()
	if r.journal.term == 0 || r.journal.retired {
		return queue.Untimely
	}
	verdict, _ := r.journal.clients.judge(t)
	return verdict
}

// HasStored reports whether the queue, if it leads, would drop a message with a number as a repeat.
func (r *Replica) HasStored(n queue.Number) bool {
	r.messages.Lock()
	defer r.messages.Unlock()
	return r.journal.clients.producers.has(n)
}

// HandedOverBy returns the Run of the queue.Renumbering by which the first replica was completed, or zero.
func (r *Replica) HandedOverBy() uint64 {
	r.messages.Lock()
	defer r.messages.Unlock()
	return r.machine.clients.handedOverBy
}

// Depose tells a leader that there is one of a later term, in case Raft has not yet.
func (r *Replica) Depose(later uint64) {
	w := r.env.Workers.Borrow()
	defer r.env.Workers.Return(w)
	r.messages.Update(w, func() {
		if term := r.journal.term; term != 0 && term < later {
			r.lead(w, 0)
		}
	})
}

// Retire comes before a planned change of leader, from which there is no way back. The nodes keep what they have for the next one.
func (r *Replica) Retire() {
	r.messages.Lock()
	defer r.messages.Unlock()
	if r.journal.term != 0 {
		r.journal.retired = true
		r.messages.Retire()
		r.journal.Flush()
	}
}

// lead needs the queue's lock. It begins a term, or with zero ends one.
func (r *Replica) lead(w *queue.Work, term uint64) {
	j := &r.journal
	j.reset(term)
	r.messages.Reset(w, term != 0)
	var consuming []queue.Origin
	if term != 0 {
		consuming = j.inherit(&r.machine.clients)
		r.messages.ResumePrepared(w, j.clients.prepared.list())
		r.messages.ResumeLetters(w, r.machine.letters.list(&r.messages.Stored.Index))
	}
	r.supervisor.Leading(term, consuming)
}
