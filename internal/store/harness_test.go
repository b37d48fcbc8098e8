package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

const (
	dataDir     = "data"
	testSegment = 64 << 10
)

var queueNames = map[uint64]string{1: "orders", 2: "audit"}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// rig is a store with two durable queues. Its messages are numbered, and a number decides the body.
type rig struct {
	*Store
	t             testing.TB
	orders, audit *Queue
	bodySize      int

	mu     sync.Mutex
	damage []Damage
	logged bytes.Buffer
}

func simOptions(disk *simdisk.Disk) Options {
	return Options{Dir: disk.Dir(dataDir), Scratch: disk.Dir("scratch"), SegmentSize: testSegment, ScratchSize: testSegment}
}

func realOptions(t testing.TB) Options {
	return Options{Dir: segment.Dir(t.TempDir()), Scratch: segment.Dir(t.TempDir()), SegmentSize: testSegment, ScratchSize: testSegment}
}

func tryStart(t testing.TB, opts Options) (*rig, error) {
	r := &rig{t: t, orders: new(Queue), audit: new(Queue), bodySize: 200}
	opts.Logger, opts.Throttle = slog.New(slog.NewTextHandler(&r.logged, nil)), func() {}
	opts.Damaged = func(d Damage) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.damage = append(r.damage, d)
	}
	var err error
	r.Store, err = Open(opts)
	if err != nil {
		return nil, err
	}
	r.Add(r.orders, 1, true, queueName(queueNames[1]))
	r.Add(r.audit, 2, true, queueName(queueNames[2]))
	if err := r.Recover(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func startWith(t testing.TB, opts Options) *rig {
	t.Helper()
	r, err := tryStart(t, opts)
	must(t, err)
	return r
}

func start(t testing.TB, disk *simdisk.Disk) *rig {
	t.Helper()
	return startWith(t, simOptions(disk))
}

func (r *rig) stop() {
	r.t.Helper()
	must(r.t, r.Close())
}

// body is about one third incompressible.
func (r *rig) body(n int) []byte {
	b := le.AppendUint64(make([]byte, 0, r.bodySize), uint64(n))
	for noise := rand.NewPCG(uint64(n), 1); len(b) < r.bodySize/3; {
		b = le.AppendUint64(b, noise.Uint64())
	}
	return b[:r.bodySize]
}

// send stores one batch of messages in queues, without waiting for a sync.
func (r *rig) send(durable bool, numbers []int, queues ...*Queue) error {
	b := r.NewBatch()
	var refs []Ref
	for _, n := range numbers {
		refs = append(refs, b.Add(&message.Message{RoutingKey: []byte("key"), Body: r.body(n)}, durable, len(queues)))
	}
	if err := b.Begin(); err != nil {
		return err
	}
	for _, q := range queues {
		q.Lock()
		for _, ref := range refs {
			b.Append(q, ref, 0, uint32(r.bodySize), 0, 0)
		}
		b.Log(q)
		q.Unlock()
	}
	b.Commit()
	return nil
}

func span(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// publish stores durable messages in batches, and syncs.
func (r *rig) publish(numbers []int, batch int, queues ...*Queue) {
	r.t.Helper()
	for part := range slices.Chunk(numbers, batch) {
		must(r.t, r.send(true, part, queues...))
	}
	must(r.t, r.Sync())
}

// next needs the queue's lock. It takes a message and checks its body. The number is -1 for a lost one.
func (r *rig) next(q *Queue, reader *Reader) (n int, item index.Item, ok bool, err error) {
	const later = 5000
	outcome := q.Index.Take(later, &item)
	for ; outcome == index.Cold; outcome = q.Index.Take(later, &item) {
		if err := q.Index.LoadHead(); err != nil {
			return 0, item, false, err
		}
	}
	if outcome == index.Empty {
		return 0, item, false, nil
	}
	var m message.Message
	if err := reader.Read(q, &item, &m); IsLoss(err) {
		return -1, item, true, nil
	} else if err != nil {
		q.Index.Requeue(item.Seq, item.Size)
		return 0, item, false, err
	}
	n = int(le.Uint64(m.Body))
	if !bytes.Equal(m.Body, r.body(n)) || string(m.RoutingKey) != "key" {
		r.t.Errorf("message %d was altered", n)
	}
	return n, item, true, nil
}

// consume takes up to limit messages and settles them, but leaves taken those that hold wants.
func (r *rig) consume(q *Queue, limit int, hold func(n int) bool) (numbers []int, err error) {
	reader := r.NewReader()
	defer reader.Release()
	q.Lock()
	defer q.Unlock()
	defer q.Flush()
	for range limit {
		n, item, ok, err := r.next(q, &reader)
		if !ok {
			return numbers, err
		}
		if n >= 0 {
			numbers = append(numbers, n)
		}
		if hold == nil || !hold(n) {
			q.Settle(item.Seq, item.Size)
		}
	}
	return numbers, nil
}

func (r *rig) drain(q *Queue) []int {
	r.t.Helper()
	numbers, err := r.consume(q, 1<<30, nil)
	must(r.t, err)
	return numbers
}

func (r *rig) expect(q *Queue, want []int) {
	r.t.Helper()
	if got := r.drain(q); !slices.Equal(got, want) {
		r.t.Fatalf("%s has %d messages, want %d; missing %v, extra %v", q.owner, len(got), len(want), without(want, got), without(got, want))
	}
}

func (r *rig) expectNoDamage() {
	r.t.Helper()
	if len(r.damage) > 0 {
		r.t.Fatalf("damage was reported: %v", r.damage)
	}
}

func without(all, some []int) []int {
	seen := map[int]bool{}
	for _, n := range some {
		seen[n] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(n int) bool { return seen[n] })
}

// packAll packs every sealed segment that is in use, cold or not.
func (r *rig) packAll() error {
	r.compactor.mu.Lock()
	defer r.compactor.mu.Unlock()
	return r.pack(r.findCandidates(0))
}

// tick runs one round of maintenance to its end.
func (r *rig) tick(now int64) {
	r.Tick(now)
	r.work.Wait()
}

func filesEnding(disk *simdisk.Disk, suffix string) (names []string) {
	for name := range disk.Files(dataDir) {
		if strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func placeOf(t testing.TB, d Damage) *segment.Damage {
	t.Helper()
	var place *segment.Damage
	if !errors.As(d.Err, &place) {
		t.Fatalf("%v names no file", d.Err)
	}
	return place
}

func eachSeed(t *testing.T, seeds int, test func(t *testing.T, rng *rand.Rand)) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}
