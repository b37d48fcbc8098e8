package broker

import (
	"errors"
	"testing"
)

func TestAPauseEndsWithItsTerm(t *testing.T) {
	r := newRig(t, nil)
	q, err := r.client.findQueue("q")
	r.must(err)
	r.must(q.pause(true))
	q.Lock()
	defer q.Unlock()
	if q.depose(); q.suspended || q.paused != 0 {
		t.Error("the queue would be paused when this node leads it again")
	}
}

func TestAQueueThatHasMovedDoesNotFeignSuccess(t *testing.T) {
	r := newRig(t, nil)
	q, err := r.client.findQueue("q")
	r.must(err)
	q.away.Store(true)
	for _, asked := range []request{{Op: opPurge}, {Op: opPause, Paused: true}} {
		if err := q.carryOut(&asked, new(reply)); !errors.Is(err, errMoved) {
			t.Errorf("request %d gives %v, want %v", asked.Op, err, errMoved)
		}
	}
}
