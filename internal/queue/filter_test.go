package queue

import (
	"slices"
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/selector"
)

func TestSelectorSearchesAColdBacklogOffTheCaller(t *testing.T) {
	r := newRig(t, policy.Plain, nil)
	r.publish(append(slices.Repeat([]*message.Publishing{letter("hay")}, 5*SearchEffort), letter("needle", "sharp", "yes"))...)
	r.restart()
	sharp, err := selector.Parse("sharp = 'yes'")
	r.must(err)
	q, c := r.Queue, r.consume(r.newChannel(), ConsumerOptions{Credited: true, ConsumerRules: policy.ConsumerRules{Selector: sharp}})
	q.Lock()
	c.prefetch = 1
	q.unpark(c)
	q.dispatch(r.now)
	// It stops at a cold chunk or, if the first ones have been loaded already, when its effort is spent.
	if !c.cold && !q.filter.resuming || c.unsettled > 0 {
		t.Error("the caller read the backlog itself")
	}
	q.Unlock()
	for {
		drained, wait := c.Drained(r.work)
		if drained {
			t.Fatal("it is drained before the search has ended")
		} else if wait == nil {
			break
		}
		wait()
	}
	needle := r.expect(c, "needle")[0]

	c.Grant(r.work, 1)
	r.give(c, Requeue, needle)
	if q.filter.effort != SearchEffort {
		t.Errorf("a requeue made it look again at %d messages", SearchEffort-q.filter.effort)
	}
	r.give(c, Requeue, r.expect(c, "needle")...)
	r.cancel(c)
	if q.filter != nil || q.messages.Ready().Count != 5*SearchEffort+1 {
		t.Errorf("the queue is left with %d messages and filter %v", q.messages.Ready().Count, q.filter)
	}
}

func TestIdleGroupsAreForgottenAndBusyOnesKept(t *testing.T) {
	r := newRig(t, policy.Plain, nil)
	holder := r.consume(r.newChannel(), ConsumerOptions{Credited: true, Prefetch: 1})
	r.publish(letter("held", message.GroupHeader, "busy"), letter("behind", message.GroupHeader, "busy"))
	other := r.consume(r.newChannel(), ConsumerOptions{AutoAck: true})
	const round = 4096
	for start := 0; start < maxIdleGroups+round; start += round {
		var letters []*message.Publishing
		for i := range round {
			letters = append(letters, letter("", message.GroupHeader, strconv.Itoa(start+i)))
		}
		r.publish(letters...)
		if got, _ := r.drain(other); len(got) != round {
			t.Fatal("a message went astray")
		}
	}
	if kept := len(r.filter.groups.byKey); kept > maxIdleGroups/2 {
		t.Errorf("%d groups are remembered", kept)
	}
	holder.Grant(r.work, 1)
	r.expect(holder, "held", "behind")
}

func TestTooManyGroupsCostPriorityAndNotOrder(t *testing.T) {
	g := laneGroups{latest: map[uint64]index.Seq{}}
	for group := range uint64(maxLaneGroups + 1) {
		g.latest[group] = 5
	}
	g.sweep(5, 6)
	if r := newRig(t, policy.Plain, nil); len(g.latest) != 0 || !r.mayHoldGroup(&g, 1) {
		t.Errorf("%d groups are listed, and those before %d are unknown", len(g.latest), g.unknown)
	}
}
