package broker

import (
	"bytes"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

const (
	// maxDoomed is the backlog of dead letters at which a queue's publishers, and its expiry, wait.
	maxDoomed = 64 << 10
	// One round of dead-lettering takes at most this many messages, and about a full batch of bytes.
	buryRound = 1024
)

type doomed struct {
	item   index.Item
	reason message.Reason
	// only, if not nil, are the targets that have yet to take it.
	only []*Queue
}

// doom notes that a taken message must leave. unlock sees to the rest.
func (q *Queue) doom(item index.Item, why message.Reason) {
	q.doomed = append(q.doomed, doomed{item: item, reason: why})
	q.noteLeaving(item, 1)
	q.releaseKey(item.Seq)
}

func (q *Queue) noteLeaving(item index.Item, sign int) {
	q.leaving.Count, q.leaving.Bytes = q.leaving.Count+sign, q.leaving.Bytes+int64(sign)*int64(item.Size)
}

// depart settles a message that was leaving.
func (q *Queue) depart(item index.Item) {
	q.noteLeaving(item, -1)
	q.settle(item.Seq, item.Size)
}

// dropDoomed is for a queue that has no dead-letter exchange, or has been deleted.
func (q *Queue) dropDoomed() {
	if !q.deleted && q.startKeepingExpired() {
		return
	}
	for i := range q.doomed {
		q.depart(q.doomed[i].item)
	}
	q.doomed = q.doomed[:0]
	if cap(q.doomed) > 16 {
		q.doomed = nil
	}
}

// refusedLetter is a message that reject-publish-dlx has turned away. Its
// publisher gets a nack, so it needs no care for crashes.
type refusedLetter struct {
	queue   *Queue
	rules   *rules
	message message.Message
}

func (w *Worker) keepRefused(q *Queue, staged int32) {
	var m message.Message
	if !w.readStaged(q, staged, &m) {
		return
	}
	for _, field := range []*[]byte{&m.Exchange, &m.RoutingKey, &m.Annotations, &m.Properties, &m.Body} {
		*field = bytes.Clone(*field)
	}
	w.refused = append(w.refused, refusedLetter{q, q.rules, m})
}

// buryAll does the dead-lettering that the worker has undertaken, with a second
// worker, for the first one's Receipt is not yet read. On an event loop it does
// one small round of each queue's, so that the usual few letters have arrived
// before the client's next command, and leaves the rest to the background.
func (w *Worker) buryAll() {
	b := w.broker
	digger := b.borrowWorker()
	defer b.returnWorker(digger)
	digger.patient = w.patient
	for _, letter := range w.refused {
		digger.sendDeadLetter(letter.queue, letter.rules, &message.Publishing{Message: letter.message}, doomed{reason: message.MaxLength})
	}
	if len(w.refused) > 0 {
		digger.Commit()
	}
	for _, q := range w.graves {
		if b.Clustered() || !q.bury(digger) { // another node's answer may have to be waited for
			b.store.Go(q.buryInBackground)
		}
	}
	clear(w.graves)
	w.graves, w.refused = w.graves[:0], nil
}

func (q *Queue) buryInBackground() {
	b := q.vhost.broker
	w := b.borrowWorker()
	defer b.returnWorker(w)
	w.patient = true
	q.bury(w)
}

// bury needs q.burying, which keeps the letters in order. It reports whether it has finished and cleared that.
func (q *Queue) bury(w *Worker) (finished bool) {
	b := q.vhost.broker
	for round := 0; ; round++ {
		q.Lock()
		letters, rules, term := q.nextRound(), q.rules, q.term
		if len(letters) == 0 || b.interrupted() { // what is left stays in its queue, and is doomed again after the restart
			q.burying = false
			q.signalProgress()
			q.Unlock()
			return true
		}
		if !w.patient && (round > 0 || !q.hasExit(rules) || letters[len(letters)-1].item.Size > fullBatch) {
			q.Unlock()
			return false
		}
		q.doomed = q.doomed[len(letters):]
		if len(q.doomed) == 0 {
			q.doomed = nil
		}
		q.Unlock()
		for len(letters) > 0 {
			count, wait := q.forward(w, rules, term, letters)
			letters = letters[count:]
			if wait != nil && w.patient {
				b.catchUp() // not wait, for two queues that dead-letter to each other would wait for ever
			}
		}
		w.now = b.clock.now()
	}
}

// hasExit reports whether the messages that leave the queue go to an exchange.
func (q *Queue) hasExit(r *rules) bool { return r.deadLetters || q.releaseTo != nil }

func (q *Queue) nextRound() []doomed {
	count := 0
	for size := 0; count < min(len(q.doomed), buryRound) && size < fullBatch; count++ {
		size += int(q.doomed[count].item.Size)
	}
	return q.doomed[:count:count]
}

// forward publishes as many letters as fill a batch, and then settles those that need no second try.
func (q *Queue) forward(w *Worker, r *rules, term uint64, letters []doomed) (count int, wait func()) {
	again := make([]bool, len(letters))
	q.Lock()
	refusing := slices.Clip(q.refusing)
	q.Unlock()
	prepare := sync.OnceValue(q.prepareForExpired)
	var p message.Publishing
	for i := range letters {
		if i > 0 && w.MustCommit() {
			letters = letters[:i]
			break
		}
		if !q.hasExit(r) && !q.mayKeepExpired(letters[i], r) {
			continue
		}
		if letters[i].stillRefused(refusing) {
			again[i] = true
			continue
		}
		p.Token = uint64(i)
		if err := w.reader.Read(&q.Queue, &letters[i].item, &p.Message); err != nil {
			again[i] = !store.IsLoss(err)
		} else if q.releaseTo != nil {
			w.sendDelayed(q, &p, letters[i])
		} else if r.deadLetters {
			again[i] = !w.sendDeadLetter(q, r, &p, letters[i]) && r.atLeastOnce
		} else if cause, ok := p.ExpiredAsJMS(); ok {
			again[i] = !prepare() || !w.sendExpired(q, &p, cause)
		}
	}
	receipt := w.commitCopies(q)
	for _, refusal := range receipt.Refused {
		if !r.retries(refusal) {
			continue
		}
		letter := &letters[refusal.Token]
		if !again[refusal.Token] || refusal.queue == nil {
			again[refusal.Token], letter.only = true, nil
		}
		if refusal.queue == nil {
			continue
		}
		letter.only = append(letter.only, refusal.queue)
		if !refusal.final && !slices.Contains(refusing, refusal.queue) {
			refusing = append(refusing, refusal.queue)
		}
	}
	q.Lock()
	defer q.unlock(w)
	q.refusing = refusing
	for i, letter := range letters {
		if q.term != term {
			break
		}
		if (again[i] || receipt.Err != nil) && !q.deleted {
			q.keepForRetry(letter, w.now)
		} else {
			q.depart(letter.item)
		}
	}
	if len(q.doomed) < maxDoomed/2 {
		q.signalProgress()
	}
	return len(letters), receipt.Wait
}

// commitCopies is Commit for copies of a queue's messages. Once it returns, settling the originals loses nothing.
// That takes no waiting if both are in this node's log, which keeps their order.
func (w *Worker) commitCopies(from *Queue) Receipt {
	if from.replica != nil || from.away.Load() {
		return w.broker.AwaitDurable(w.Commit())
	}
	return w.Commit().Await()
}

// sendDeadLetter stages the copy of a message that has died in a queue. It reports whether there was a route.
func (w *Worker) sendDeadLetter(q *Queue, r *rules, p *message.Publishing, letter doomed) (routed bool) {
	if p.Reopen() != nil {
		return true // properties were checked on their way in, so there is nothing to try again
	}
	history := p.RecordDeath(message.Death{Queue: q.def.Name, Reason: letter.reason, Time: w.broker.clock.wall(w.now), Exchange: r.deadExchange, Key: r.deadKey})
	w.route.enter(q.vhost)
	defer w.route.leave() // reading the next letter may wait for the disk
	x := q.vhost.exchanges[r.deadExchange]
	if x == nil {
		return false
	}
	w.route.find(x, p, w.now)
	w.route.keep(func(target *Queue) bool {
		return letter.isOwedTo(target) && (target.releaseTo != nil || !history.Cycles(target.def.Name))
	})
	if len(w.route.queues) > 0 {
		w.stage(p)
	}
	return w.route.routed
}
