package queue

import (
	"errors"
	"testing"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

func TestEndedConsumersLeaveTheLineForSharedCredit(t *testing.T) {
	r := newRig(t, policy.Plain, nil)
	r.publish(letter("first"), letter("second"))
	channel := r.newChannel()
	channel.SetLimit(1)
	stays := r.consume(channel, ConsumerOptions{})
	first := r.expect(stays, "first")
	for range 100 {
		r.cancel(r.consume(channel, ConsumerOptions{}))
	}
	if len(channel.blocked) != 1 {
		t.Fatalf("%d consumers are in line, want 1", len(channel.blocked))
	}
	r.give(stays, Ack, first...)
	r.expect(stays, "second")
}

func TestAQueueThatHasMovedDoesNotFeignSuccess(t *testing.T) {
	r := newRig(t, policy.Plain, nil)
	r.publish(letter("m"))
	r.Update(r.work, func() { r.Reset(r.work, false) })
	c := new(Consumer)
	c.Init(r.Queue, r.newChannel(), new(ConsumerOptions))
	_, purge := r.Purge()
	_, status := r.Status()
	_, get := c.Get(r.work)
	_, deletion := r.BeginDeletion(Condition{})
	_, cursor := r.NewCursor()
	for what, err := range map[string]error{
		"purge": purge, "status": status, "get": get, "deletion": deletion, "cursor": cursor, "subscription": c.Subscribe(r.work, nil),
	} {
		if !errors.Is(err, ErrNotServing) {
			t.Errorf("a %s gives %v, want %v", what, err, ErrNotServing)
		}
	}
}

func TestAResetTakesMessagesBackAndIgnoresTheirOutcomes(t *testing.T) {
	r := newRig(t, policy.Plain, nil)
	r.publish(letter("m"))
	before := r.consume(r.newChannel(), ConsumerOptions{})
	held := r.expect(before, "m")
	r.lead()
	before.Take()
	if ending := before.Delivered(r.work, new(Turn)); ending != Moved {
		t.Errorf("the consumer's ending is %d", ending)
	}
	r.give(before, Ack, held...)
	r.expect(r.consume(r.newChannel(), ConsumerOptions{}), "m")
}

func TestExpiryFollowsTheClockThatItIsGiven(t *testing.T) {
	rules := *policy.Plain
	rules.TTL = time.Hour.Milliseconds()
	r := newRig(t, &rules, nil)
	r.publish(letter("m"))
	r.advance(rules.TTL)
	if r.Len() != 1 {
		t.Fatal("the message expired early")
	}
	r.advance(1)
	if r.Len() != 0 {
		t.Fatal("the message outlived its TTL")
	}
}

// slowJournal has nothing take effect.
type slowJournal struct {
	direct
	pending index.Totals
}

func (*slowJournal) EndBatch(*Work, *Share)  {}
func (j *slowJournal) Pending() index.Totals { return j.pending }

func (j *slowJournal) Append(_ *Work, _ int32, a Admission) index.Seq {
	j.pending.Count++
	j.pending.Bytes += int64(a.Size)
	return index.LaneOf(a.Priority, true).Seq(uint64(j.pending.Count))
}

func TestAdmissionIsTheSameThroughAJournal(t *testing.T) {
	const key = "x-deduplication-header"
	letters := []*message.Publishing{letter("1", key, "a"), letter("2", key, "a"), letter("too large"), letter("3"), letter("4"), letter("5")}
	rules := *policy.Plain
	rules.Overflow, rules.MaxLength, rules.MaxBytes, rules.Deduplicate = policy.RejectPublish, 3, 5, true

	alone := newRig(t, &rules, nil)
	if refused := alone.publish(letters...); refused != 3 || alone.Len() != 3 {
		t.Errorf("alone, %d are refused and %d stored", refused, alone.Len())
	}
	journal := new(slowJournal)
	r := newRig(t, &rules, journal)
	r.lead()
	if refused := r.publish(letters...); refused != 3 || journal.pending.Count != 3 || r.Len() != 0 {
		t.Errorf("through a journal, %d are refused, %d pending and %d stored", refused, journal.pending.Count, r.Len())
	}
}

func TestAQueueThatIsDeletedForBeingEmptyRefusesWhatWasOnItsWay(t *testing.T) {
	r := newRig(t, policy.Plain, nil)
	_, err := r.BeginDeletion(Condition{IfEmpty: true})
	r.must(err)
	before := r.publish(letter("before the definition goes"))
	r.Destroy()
	if after := r.publish(letter("after")); before != 1 || after != 1 {
		t.Errorf("%d and %d are refused", before, after)
	}
}

func TestAMessageThatIsStillInTheJournalCountsAgainstIfEmpty(t *testing.T) {
	r := newRig(t, policy.Plain, new(slowJournal))
	r.lead()
	r.publish(letter("m"))
	if _, err := r.BeginDeletion(Condition{IfEmpty: true}); err == nil || r.Deleting() {
		t.Error("the queue passes for empty")
	}
}

func TestACommitAndAnIfEmptyDeletionExcludeEachOther(t *testing.T) {
	r := newRig(t, policy.Plain, nil)
	share, err := r.Book([]uint32{1})
	r.must(err)
	if _, err := r.BeginDeletion(Condition{IfEmpty: true}); err == nil {
		t.Fatal("the queue is deleted under a commit that counts on it")
	}
	share.Unreserve()
	_, err = r.BeginDeletion(Condition{IfEmpty: true})
	r.must(err)
	if share, _ := r.Book([]uint32{1}); share != nil {
		t.Error("a commit is promised room in a queue that would refuse its message")
	}
}

func TestAResetSparesAQueueWhoseDeletionHadBegun(t *testing.T) {
	r := newRig(t, policy.Plain, nil)
	_, err := r.BeginDeletion(Condition{IfEmpty: true})
	r.must(err)
	r.lead()
	refused := r.publish(letter("m"))
	r.Destroy() // as of a replica that leaves its node
	if refused != 0 || r.Deleting() {
		t.Errorf("%d are refused, and the deletion goes on: %v", refused, r.Deleting())
	}
}
