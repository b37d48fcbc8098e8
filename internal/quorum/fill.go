package quorum

import (
	"cmp"
	"math"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/store"
)

// Fill moves what a queue had before it was replicated into its first replica, which has not been started.
// It stores the copies before it settles the originals, so a crash can only repeat one.
type Fill struct {
	replica *Replica
	queue   *broker.Queue
	source  *queue.Queue
	legacy  queue.Legacy
	// waits says until when messages were to wait for a delay or a retry.
	waits map[index.Seq]int64
	// first are to be copied out of turn, in this order, or they could not keep their numbers.
	first []index.Seq
	// before must be stored ahead of the messages, and after must follow them. Each is nil once it has been.
	before, after *note
}

// BeginFill ends the hand-over of a queue's Original. It takes the nodes that may have its consumers.
func (r *Replica) BeginFill(q *broker.Queue, consuming []queue.Origin) *Fill {
	f := &Fill{replica: r, queue: q, source: q.Original().Messages(), legacy: q.EndHandOver()}
	f.before = &note{consuming: consuming, prepared: f.legacy.Prepared} // after a restart, the first leader finds this node's run lost
	f.after = &note{prepared: f.legacy.Transient, letters: f.legacy.Letters, handedOverBy: f.legacy.Run}
	f.source.Lock()
	defer f.source.Unlock()
	messages := &f.source.Stored.Index
	f.waits = messages.Waits()
	messages.Wake(math.MaxInt64)
	if hasTransient(messages) {
		f.first = slices.Clone(f.legacy.Pinned)
		slices.SortFunc(f.first, func(a, b index.Seq) int { return cmp.Compare(f.legacy.Seq(a), f.legacy.Seq(b)) })
	}
	return f
}

func hasTransient(messages *index.Queue) bool {
	return slices.ContainsFunc(messages.Ends(), func(end index.Seq) bool { return !end.Lane().Durable() && messages.Oldest(end.Lane()) < end })
}

// Step blocks while it does the next part, and reports whether that was the last. A sync must follow that. After an error it can be called again.
func (f *Fill) Step() (done bool, err error) {
	switch {
	case f.before != nil:
		return false, f.storeBefore()
	case f.source.Len() > 0:
		return false, f.moveRound()
	}
	if err := f.store(&f.after); err != nil {
		return false, err
	}
	f.source.ForgetPrepared(&f.legacy)
	return true, nil
}

func (f *Fill) storeBefore() error {
	if err := f.replica.env.Store.Sync(); err != nil { // which waits for a batch that has yet to record its numbers
		return err
	}
	f.before.producers = nil
	f.queue.EachProducer(func(id uint64, copies bool, progress queue.Progress) {
		f.before.producers = append(f.before.producers, producer{id, copies, progress})
	})
	return f.store(&f.before)
}

func (f *Fill) store(n **note) error {
	m := &f.replica.machine
	var e entry
	e.note(*n)
	if err := m.load(); err != nil {
		return err
	}
	if _, err := m.Apply(0, e.end(), false); err != nil {
		return err
	}
	if err := m.saveClients(); err != nil {
		return err
	}
	*n = nil
	return nil
}

// original is a message that has been taken from the source.
type original struct {
	index.Item
	deadline int64
}

func (f *Fill) moveRound() error {
	first := f.first
	round, err := f.takeRound()
	var data []byte
	if err == nil {
		data, err = f.entryOf(round)
	}
	if err == nil && len(data) > 0 {
		_, err = f.replica.machine.Apply(0, data, false)
	}
	f.source.Lock()
	defer f.source.Unlock()
	defer f.source.Stored.Flush()
	for _, m := range round {
		if err == nil {
			f.source.Stored.Settle(m.Seq, m.Size)
		} else {
			f.source.PutBack(m.Item)
			f.first = first
		}
	}
	return err
}

// takeRound takes the next messages, whatever their deadlines.
func (f *Fill) takeRound() (round []original, err error) {
	f.source.Lock()
	defer f.source.Unlock()
	messages := &f.source.Stored.Index
	for size := 0; len(round) < queue.RoundSize && size < queue.FullBatch; {
		var item index.Item
		switch outcome, err := f.take(messages, &item); {
		case err != nil, outcome == index.Empty:
			return round, err
		case outcome != index.Cold:
			round = append(round, original{item, messages.Deadline(item.Seq)})
			size += int(item.Size)
		case len(round) > 0:
			return round, nil
		default:
			if err := messages.LoadHead(); err != nil {
				return nil, err
			}
		}
	}
	return round, nil
}

func (f *Fill) take(messages *index.Queue, item *index.Item) (index.Outcome, error) {
	for ; len(f.first) > 0; f.first = f.first[1:] {
		found, live, err := messages.Lookup(f.first[0])
		if err != nil || live && messages.TakeItem(found) {
			*item = found
			return index.Taken, err
		}
	}
	return messages.Take(0, item), nil
}

// entryOf returns an entry that enqueues copies of a round, less any that damage has lost or that were made before a restart.
func (f *Fill) entryOf(round []original) ([]byte, error) {
	reader := f.replica.env.Store.NewReader()
	defer reader.Release()
	e := entry{author: f.replica.author()}
	next := map[index.Lane]index.Seq{}
	for i := range round {
		var m message.Message
		item := &round[i].Item
		if err := reader.Read(&f.source.Stored, item, &m); store.IsLoss(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		seq := f.place(item.Seq, next)
		if seq == 0 {
			continue
		}
		e.enqueue(seq, e.wall(round[i].deadline), e.wall(f.waits[item.Seq]), message.GroupOf(m.Headers()).Grouped, m.AppendTo(nil))
		if item.Returns > 0 {
			e.returned(seq, item.Size, item.Returns, 0)
		} else if item.Redelivered || f.legacy.Run == 0 { // after a restart, any may have been handed over before it
			e.mark(seq + 1)
		}
	}
	return e.end(), nil
}

// place returns the Seq of a message's copy, or zero if it has one. A message keeps its number for as long as that keeps its place.
func (f *Fill) place(seq index.Seq, next map[index.Lane]index.Seq) index.Seq {
	seq = f.legacy.Seq(seq)
	lane := seq.Lane()
	f.replica.messages.Lock()
	defer f.replica.messages.Unlock()
	copies := &f.replica.messages.Stored.Index
	end := max(next[lane], copies.Next(lane))
	switch {
	case copies.Holds(seq):
		return 0
	case seq < end:
		seq = max(end, lane.Seq(f.legacy.Free))
	}
	next[lane] = seq + 1
	return seq
}
