package broker

import (
	"errors"
	"sync"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/simdisk"
)

// moveToNewQueue ends a transaction that moves a message from "q" to "new", whose declaration is not durable yet.
func (r *rig) moveToNewQueue() (*taker, Commit) {
	r.publish(letter("order"))
	k := r.consume(Subscription{})
	got := k.expect("order")
	_, err := r.client.DeclareQueue(catalog.Queue{Name: "new", Durable: true})
	r.must(err)
	k.BeginTransactions()
	p := letter("order")
	p.RoutingKey, p.Properties = []byte("new"), p.Decoded.Append(nil)
	_, err = k.Publish(r.worker, p)
	r.must(err)
	r.must(k.Settle(r.worker, got[0].Tag, false, Ack))
	commit, err := k.EndTransaction()
	r.must(err)
	return k, commit
}

func TestTransactionIsNotStoredAheadOfItsQueues(t *testing.T) {
	r := newRig(t, nil)
	_, commit := r.moveToNewQueue()
	if !commit.Blocks() {
		t.Error("a commit that needs a sync was left to the event loop")
	}
	r.must(commit.Apply().Err)
	if r.broker.DefinitionsDirty() {
		t.Error("the transaction went to the log before its queue was durable")
	}
}

func TestTransactionFailsWholeIfItsQueuesCannotBeStored(t *testing.T) {
	r := newRig(t, nil)
	k, commit := r.moveToNewQueue()
	r.disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpSync {
			return errors.New("the disk has failed")
		}
		return nil
	})
	if commit.Apply().Err == nil {
		t.Fatal("the commit succeeded")
	}
	k.expect("order")
	r.consume(Subscription{Queue: "new"}).expect()
}

// A large message joins its transaction off the loop, which may meanwhile close another session of the client.
func TestSessionsOfOneClientCountTheirTransactionsAtOnce(t *testing.T) {
	r := newRig(t, nil)
	var sessions sync.WaitGroup
	for range 2 {
		s, w, p := r.client.NewSession(new(taker)), r.broker.NewWorker(), letter("order")
		s.BeginTransactions()
		sessions.Go(func() {
			for range 1000 {
				_, err := s.Publish(w, p)
				if err = errors.Join(err, s.Rollback()); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	sessions.Wait()
	if r.client.uncommitted.Load() != 0 {
		t.Fatalf("%d bytes count as uncommitted", r.client.uncommitted.Load())
	}
}

func TestUnusedQueueExpiresAfterARestart(t *testing.T) {
	const expires = 60_000
	for _, crash := range []bool{false, true} {
		r := newRig(t, frame.AppendField(nil, "x-expires", frame.Long(expires)))
		r.restart(crash)
		exists := func() bool {
			_, err := r.client.findQueue("q") // a passive declare would count as a use
			return err == nil
		}
		r.advance(expires - 1000)
		if !exists() {
			t.Fatalf("crash %v: the queue expired early", crash)
		}
		r.advance(2000)
		if exists() {
			t.Fatalf("crash %v: the queue did not expire", crash)
		}
	}
}
