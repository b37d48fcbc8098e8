package queue

import (
	"math/bits"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// A letter gets a number before it is first sent, and a replicated queue commits that.
// So whoever sends it again, after a lost answer or as the next leader, gives it the same one, and its targets store it once.

// Letter is a message that is on its way to a dead-letter target.
type Letter struct {
	Seq    index.Seq
	Reason message.Reason
	// Producer and Value are as in Number. They are zero until it is about to be sent.
	Producer uint64
	Value    int64
}

// letterNumbers are those that a queue has given out. They rise from one epoch to the next while any letter is left.
type letterNumbers struct {
	last int64
	// open has a bit for each that is not finished, 64 to a word. The words before firstWord are empty.
	open      map[int64]uint64
	firstWord int64
}

func (n *letterNumbers) begin(value int64) {
	if len(n.open) == 0 {
		n.open, n.firstWord = map[int64]uint64{}, value/64
	}
	n.open[value/64] |= 1 << (value % 64)
	n.last = value
}

func (n *letterNumbers) finish(value int64) {
	if rest := n.open[value/64] &^ (1 << (value % 64)); rest != 0 {
		n.open[value/64] = rest
	} else {
		delete(n.open, value/64)
	}
}

// floor returns the lowest number that is not finished, of which there must be one.
func (n *letterNumbers) floor() int64 {
	for n.open[n.firstWord] == 0 && n.firstWord < n.last/64 {
		n.firstWord++
	}
	return 64*n.firstWord + int64(bits.TrailingZeros64(n.open[n.firstWord]))
}

func (letter deadLetter) record() Letter {
	return Letter{letter.item.Seq, letter.reason, letter.producer, letter.value}
}

// number takes the lowest number that is not finished.
func (letter deadLetter) number(floor int64) Number {
	return Number{Producer: letter.producer, Value: letter.value, Floor: floor}
}

// numberLetters needs the lock. Each epoch is a producer of its own, since a number that was never committed can be given again.
func (q *Queue) numberLetters(letters []deadLetter) {
	producer := ProducerID(q.env.RunID, q.config.StoredID, q.epoch)
	for i := range letters {
		if letter := &letters[i]; letter.value == 0 {
			q.numbers.begin(q.numbers.last + 1)
			letter.producer, letter.value = producer, q.numbers.last
			q.journal.Kill(letter.record())
		}
	}
}

// ResumeLetters needs the lock, and follows Reset. It sends on what an earlier leader had not finished with.
// The letters are in the order of their numbers, and those that have none come last.
func (q *Queue) ResumeLetters(w *Work, letters []Letter) {
	for _, l := range letters {
		if l.Value != 0 {
			q.numbers.begin(l.Value)
		}
		item, live, err := q.messages.Lookup(l.Seq)
		if err != nil { // it is delivered again, as after a crash of a lone node
			q.suspendReads(err, w.Now)
			q.messages.MarkRedelivered(l.Seq + 1)
		}
		if live && q.reclaim(&item, Holding{Seq: l.Seq}) {
			q.markDead(item, l.Reason)
			resumed := &q.dead[len(q.dead)-1]
			resumed.producer, resumed.value = l.Producer, l.Value
		}
	}
}
