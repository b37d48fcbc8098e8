package queue

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

// rejectedLetter is a message that reject-publish-dlx has turned away. Its publisher gets a nack, so it needs no care for crashes.
type rejectedLetter struct {
	queue   *Queue
	epoch   uint64
	rules   *policy.Rules
	message message.Message
}

func (q *Queue) keepRejected(w *Work, staged int32) {
	var m message.Message
	if q.readStaged(w, staged, &m) {
		w.rejected = append(w.rejected, rejectedLetter{q, q.epoch, q.rules, m.Clone()})
	}
}

// sendRejected keeps the letters.
func sendRejected(w *Work, letters []rejectedLetter) {
	for len(letters) > 0 {
		q, count := letters[0].queue, 1
		for count < len(letters) && letters[count].queue == q && letters[count].epoch == letters[0].epoch {
			count++
		}
		if q.Journaled() {
			q.routeOnceRefused(letters[:count])
		} else {
			q.routeRejected(w, letters[:count])
		}
		letters = letters[count:]
	}
}

// routeOnceRefused waits, in the background, until a majority has recorded the refusals.
// Before that, the next leader may yet take the same messages and confirm them.
func (q *Queue) routeOnceRefused(letters []rejectedLetter) {
	q.Lock()
	defer q.Unlock()
	if q.epoch != letters[0].epoch {
		return
	}
	recorded := q.env.NewFuture(1)
	q.journal.Notify(recorded)
	earlier, sent := q.rejectedSent, make(chan struct{})
	q.rejectedSent = sent
	q.env.background(func(w *Work) {
		defer close(sent)
		err := Receipt{Future: recorded}.Await().Err
		if earlier != nil {
			<-earlier
		}
		if err == nil {
			w.MayBlock, w.Now = true, q.env.Clock.Now()
			q.routeRejected(w, letters)
		}
	})
}

func (q *Queue) routeRejected(w *Work, letters []rejectedLetter) {
	for _, letter := range letters {
		p := &message.Publishing{Message: letter.message}
		if exchange, leaves := q.address(w, letter.rules, message.MaxLength, p); leaves {
			w.Router.Route(q.config.Owner, exchange, p, func(target Target) bool { return !p.Deaths.Cycles(target.Name()) })
		}
	}
	w.Router.Commit()
}
