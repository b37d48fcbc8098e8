package broker

import (
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
)

func diskCacheExchange() catalog.Exchange {
	arguments := numberArguments(map[string]int64{"x-cache-size": 3, "x-cache-ttl": 60_000})
	return catalog.Exchange{
		VHost: "/", Name: "once", Type: deduplicatingType, Durable: true, Arguments: arguments.With(persistenceArgument, frame.String("disk")),
	}
}

func (r *rig) declareDiskCache() {
	r.must(r.client.DeclareExchange(diskCacheExchange()))
	r.must(r.client.Bind(catalog.Binding{Source: "once", Destination: "q"}))
	r.must(r.broker.SyncDefinitions())
}

// expectPassing publishes a message for each letter of keys, and compares those that reach the queue.
func (r *rig) expectPassing(keys, want string) {
	r.Helper()
	for _, key := range keys {
		p := letter(string(key), "x-deduplication-header", string(key))
		p.Exchange = []byte("once")
		r.publish(p)
	}
	if got := r.getAll(); got != want {
		r.Errorf("of %q, %q passed, want %q", keys, got, want)
	}
}

func TestKeysOnDiskSurviveARestart(t *testing.T) {
	for _, crash := range []bool{false, true} {
		r := newRig(t, nil)
		r.declareDiskCache()
		r.expectPassing("abcda", "a b c d a ")
		r.restart(crash)
		r.expectPassing("cdab", "b ")
		r.restart(crash)
		r.expectPassing("dab", "")
		r.now += 60_000
		r.restart(crash)
		r.expectPassing("dab", "d a b ")
	}
}

func TestKeysOnDiskGoWithTheirExchange(t *testing.T) {
	r := newRig(t, nil)
	r.declareDiskCache()
	r.expectPassing("a", "a ")
	stored := r.broker.VHost("/").findExchange("once").seen.stored
	r.must(r.client.DeleteExchange("once", false))
	if stored.Index.Live().Count > 0 {
		t.Error("the keys still take up the disk")
	}
	r.declareDiskCache()
	r.restart(true)
	r.expectPassing("a", "a ")
}

func TestARefusedMessageLeavesNoKeyOnDisk(t *testing.T) {
	r := newRig(t, numberArguments(map[string]int64{"x-max-length": 1}).With("x-overflow", frame.String(policy.RejectPublish)))
	r.declareDiskCache()
	r.expectPassing("ab", "a ")
	r.restart(false)
	r.expectPassing("ab", "b ")
}

func TestARollbackPushesOutNoKey(t *testing.T) {
	r := newRig(t, nil)
	r.declareDiskCache()
	r.expectPassing("abc", "a b c ")
	s := r.client.NewSession(new(taker))
	s.BeginTransactions()
	for _, key := range "wxyz" {
		p := letterFor("q", "", "x-deduplication-header", string(key))
		p.Exchange = []byte("once")
		_, err := s.Publish(r.worker, p)
		r.must(err)
	}
	r.must(s.Rollback())
	r.expectPassing("abc", "")
	r.restart(true)
	r.expectPassing("abcza", "z a ")
	if kept := len(r.broker.VHost("/").findExchange("once").seen.byKey); kept != 3 {
		t.Errorf("the cache has %d keys, want 3", kept)
	}
}

func TestAnExchangeStoredWithNoQueueIDKeepsItsKeys(t *testing.T) {
	r := newRig(t, nil)
	r.must(r.definitions.Apply(catalog.Put(diskCacheExchange())))
	r.restart(false)
	r.declareDiskCache()
	r.expectPassing("a", "a ")
	r.restart(true)
	r.expectPassing("ab", "b ")
}
