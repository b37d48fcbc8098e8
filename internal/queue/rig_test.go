package queue

import (
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/store"
)

// rig is one queue with no broker around it, on a simulated disk and a clock that only the test moves.
type rig struct {
	*testing.T
	*Queue
	disk       *simdisk.Disk
	env        *Env
	work       *Work
	rules      *policy.Rules
	now        int64
	due        int64 // of the queue's timer
	background sync.WaitGroup
}

func newRig(t *testing.T, rules *policy.Rules, journal Journal) *rig {
	r := &rig{T: t, disk: simdisk.New(simdisk.Options{}), rules: rules, now: 1_000_000}
	r.open(journal)
	t.Cleanup(r.close)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open(journal Journal) {
	log := slog.New(slog.DiscardHandler)
	s, err := store.Open(store.Options{
		Dir: r.disk.Dir("messages"), Scratch: r.disk.Dir("scratch"), SegmentSize: 1 << 20, ScratchSize: 1 << 20,
		SyncDefinitions: func() error { return nil }, Go: r.background.Go, Logger: log,
	})
	r.must(err)
	r.env = &Env{Store: s, Log: log, Clock: host{r}, Timers: host{r}, Workers: host{r}, Prepared: new(PreparedStore)}
	s.Add(&r.env.Prepared.Queue, 2, true, r.env.Prepared)
	r.Queue, r.work = new(Queue), host{r}.Borrow()
	r.Open(r.env, Config{Name: "q", ID: 1, StoredID: 1, Durable: true, Owner: host{r}, Journal: journal}, r.rules, false)
	r.must(s.Recover())
	r.must(r.Recovered(r.work))
}

func (r *rig) close() {
	r.background.Wait()
	r.work.Reader.Release()
	r.must(r.env.Store.Close())
}

func (r *rig) restart() {
	r.close()
	r.open(nil)
}

// advance runs the queue's timer if that falls due.
func (r *rig) advance(milliseconds int64) {
	r.now += milliseconds
	r.work.Now = r.now
	if isDue(r.due, r.now) {
		r.due = 0
		r.Tick()
	}
	r.background.Wait()
}

// host is all that the queue is given.
type host struct{ rig *rig }

func (h host) Now() int64                           { return h.rig.now }
func (h host) Set(_ *index.Timer[*Queue], at int64) { h.rig.due = at }
func (h host) Stop(*index.Timer[*Queue])            { h.rig.due = 0 }
func (h host) Finish(w *Work)                       { w.Reader.Release() }
func (h host) Return(w *Work)                       { w.Reader.Release() }
func (host) Skew() int64                            { return 0 }
func (host) NoteActivity()                          {}
func (host) ID() uint64                             { return 1 }
func (host) Name() string                           { return "q" }
func (host) String() string                         { return "queue 'q'" }
func (host) Delays() bool                           { return false }
func (host) Rejects(uint32) bool                    { return false }
func (host) DeleteUnused(*Queue, Condition)         {}
func (host) EnsureDeadLetterQueue() error           { return nil }
func (host) Remote() bool                           { return false }
func (host) Resolve(*Queue, Transaction)            {}
func (host) Wake()                                  {}

func (host) MustCommit() bool            { return false }
func (host) Commit() Receipt             { return Receipt{} }
func (host) CommitCopies(*Queue) Receipt { return Receipt{} }

// Route knows no exchange.
func (host) Route(Owner, string, *message.Publishing, func(Target) bool) bool { return false }

func (host) Forward(Owner, string, *message.Publishing, Target, bool) bool { return false }

func (h host) Borrow() *Work {
	w := h.rig.env.NewWork(h)
	w.Now = h.rig.now
	return &w
}

// letter returns a persistent message, with text headers given as names and values.
func letter(body string, headers ...string) *message.Publishing {
	p := &message.Publishing{Message: message.Message{Body: []byte(body)}, TTL: message.NoTTL}
	p.Decoded.Present, p.Decoded.DeliveryMode = frame.HasHeaders|frame.HasDeliveryMode, message.Persistent
	for pair := range slices.Chunk(headers, 2) {
		p.Decoded.Headers = frame.AppendField(p.Decoded.Headers, pair[0], frame.String(pair[1]))
	}
	p.Properties = p.Decoded.Append(nil)
	return p
}

// publish returns how many messages were refused.
func (r *rig) publish(letters ...*message.Publishing) (refused int) {
	b := &r.work.Batch
	for batch := range slices.Chunk(letters, 1000) {
		share := Share{Target: host{r}}
		for _, p := range batch {
			share.Messages = append(share.Messages, int32(len(b.Staged)))
			b.Add(p, &Route{Stored: 1, Durable: true, Deduplicates: r.rules.Deduplicate})
		}
		r.must(b.Store.Begin())
		r.Enqueue(r.work, &share)
		b.Store.Commit()
		refused += len(b.Receipt.Refused)
		b.Receipt = Receipt{}
		b.Reset()
	}
	return refused
}

func (r *rig) newChannel() *Channel { return &Channel{Waker: host{r}} }

func (r *rig) consume(channel *Channel, options ConsumerOptions) *Consumer {
	c := new(Consumer)
	c.Init(r.Queue, channel, &options)
	r.must(c.Subscribe(r.work, slices.Values([]*Consumer(nil))))
	return c
}

func (r *rig) cancel(c *Consumer) {
	c.Withdraw(r.work)
	c.Close(r.work)
}

// drain delivers all that the consumer gets until the queue has nothing left to do.
func (r *rig) drain(c *Consumer) (items []index.Item, bodies []string) {
	for {
		r.background.Wait()
		c.channel.Ready(r.work, nil)
		var turn Turn
		for _, item := range c.Take() {
			var m message.Message
			r.must(r.work.Reader.Read(&r.Stored, &item, &m))
			items, bodies = append(items, item), append(bodies, string(m.Body))
			turn.Count++
			turn.Bytes += int(item.Size) + DeliveryOverhead
		}
		c.Delivered(r.work, &turn)
		if turn.Count == 0 {
			return items, bodies
		}
	}
}

func (r *rig) expect(c *Consumer, want ...string) []index.Item {
	r.Helper()
	items, bodies := r.drain(c)
	if !slices.Equal(bodies, want) {
		r.Fatalf("got %q, want %q", bodies, want)
	}
	return items
}

func (r *rig) give(c *Consumer, outcome Outcome, items ...index.Item) {
	r.Settle(r.work, outcome, []Held{{c, items}}, false)
}

// lead begins a term that has no consumers to wait for.
func (r *rig) lead() {
	r.Update(r.work, func() { r.Reset(r.work, true) })
	r.Activate(r.work, r.epoch, Recovery{})
}
