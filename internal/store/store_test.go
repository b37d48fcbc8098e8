package store

import (
	"reflect"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

func TestReopenKeepsWhatIsDurableAndUnsettled(t *testing.T) {
	opts := realOptions(t)
	r := startWith(t, opts)
	for n := 0; n < 2000; n += 20 {
		must(t, r.send(true, span(n, n+10), r.orders, r.audit))
		must(t, r.send(false, span(n+10, n+20), r.orders))
	}
	r.evict()
	r.evict()
	got, err := r.consume(r.orders, 1000, func(n int) bool { return n == 3 })
	must(t, err)
	if !slices.Equal(got, span(0, 1000)) {
		t.Fatalf("the two logs came out of order: %v", got)
	}
	r.stop()

	durable := slices.DeleteFunc(span(0, 2000), func(n int) bool { return n%20 >= 10 })
	r = startWith(t, opts)
	r.expect(r.orders, append([]int{3}, durable[500:]...))
	r.expect(r.audit, durable)
	r.expectNoDamage()
	r.stop()
	if names, _ := opts.Dir.List(); len(names) != 3 {
		t.Errorf("an empty store keeps %v, want one segment, the checkpoint and the reserve", names)
	}
}

func TestEveryFieldOfAMessageComesBack(t *testing.T) {
	r := startWith(t, Options{Scratch: segment.Dir(t.TempDir())})
	defer r.stop()
	want := message.Message{Format: 2, Exchange: []byte("x"), RoutingKey: []byte("rk"), Properties: []byte("ppp"), Body: []byte("body"), Annotations: []byte("hidden")}
	b, reader := r.NewBatch(), r.NewReader()
	defer reader.Release()
	ref := b.Add(&want, true, 0)
	must(t, b.Begin())
	defer b.Commit()
	item, got := b.Item(ref), message.Message{}
	must(t, reader.Read(r.orders, &item, &got))
	if !reflect.DeepEqual(got, want) || ref.Durable() || r.Behind() {
		t.Errorf("got %+v, durable %v", got, ref.Durable())
	}
}

func TestOnlyACrashMarksMessagesRedelivered(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	r := start(t, disk)
	r.publish(span(0, 2), 2, r.orders)
	var item index.Item
	r.orders.Index.Take(0, &item)
	r.orders.NoteReturn(item.Seq, r.orders.Index.CountReturn(item.Seq), 9000)
	r.orders.Index.Postpone(item.Seq, item.Size, 9000)
	r.orders.Flush()
	r.stop()
	for _, crashed := range []bool{false, true} {
		r = start(t, disk)
		reader := r.NewReader()
		n, item, _, err := r.next(r.orders, &reader)
		must(t, err)
		if n != 1 || item.Redelivered != crashed || r.orders.Index.NextDue() != 9000 {
			t.Errorf("crashed=%v: message %d is %+v, next due %d", crashed, n, item, r.orders.Index.NextDue())
		}
		disk = disk.Kill()
	}
}

type loadSignal chan error

func (s loadSignal) Loaded(err error) { s <- err }
func (loadSignal) String() string     { return "prefetched" }

func TestPrefetchLoadsAColdHead(t *testing.T) {
	r := start(t, simdisk.New(simdisk.Options{}))
	defer r.stop()
	q, loaded := new(Queue), make(loadSignal, 1)
	r.Add(q, 3, true, loaded)
	r.publish(span(0, 100), 7, q)
	r.evict()
	r.evict()
	var item index.Item
	q.Lock()
	before := q.Index.Take(0, &item)
	q.Prefetch()
	q.Unlock()
	must(t, <-loaded)
	if after := q.Index.Take(0, &item); before != index.Cold || after != index.Taken {
		t.Errorf("Take gave %d and then %d", before, after)
	}
}

func TestUpkeepPacksSparseSegmentsAndFreesTheDisk(t *testing.T) {
	for _, durable := range []bool{true, false} {
		disk := simdisk.New(simdisk.Options{})
		r := start(t, disk)
		var kept []int
		now := int64(0)
		for n := 0; n < 10_000; n += 100 {
			must(t, r.send(durable, span(n, n+1), r.orders, r.audit))
			must(t, r.send(durable, span(n+1, n+100), r.orders))
			r.expect(r.orders, span(n, n+100))
			must(t, r.Sync())
			kept, now = append(kept, n), now+1000
			r.tick(now)
		}
		if used := disk.Usage().Bytes; used > 18*testSegment {
			t.Errorf("durable=%v: %d bytes are used for 100 messages", durable, used)
		}
		if durable {
			disk = disk.Kill()
			r = start(t, disk)
		}
		r.expect(r.audit, kept)
		r.expectNoDamage()
		r.stop()
		if u := disk.Usage(); u.OpenFiles+u.Mappings != 0 {
			t.Errorf("Close left %+v", u)
		}
	}
}

func TestUpkeepCompressesColdSegments(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	r := start(t, disk)
	defer r.stop()
	r.publish(span(0, 1000), 10, r.orders)
	for now := int64(0); now < 30_000; now += 1000 {
		r.tick(now)
		if now < coldAfter && len(filesEnding(disk, ".pack")) > 0 {
			t.Fatalf("a segment was packed after %d ms", now)
		}
	}
	if packed := filesEnding(disk, ".pack"); len(packed) < 3 {
		t.Errorf("only %v were packed", packed)
	}
	r.expect(r.orders, span(0, 1000))
}

func TestMessagesCostNoAllocation(t *testing.T) {
	opts := realOptions(t)
	opts.SegmentSize, opts.ScratchSize = 8<<20, 8<<20
	r := startWith(t, opts)
	defer r.stop()
	b, reader, q := r.NewBatch(), r.NewReader(), r.orders
	defer reader.Release()
	in, out := message.Message{Body: make([]byte, 64)}, message.Message{}
	var refs [32]Ref
	var item index.Item
	for _, durable := range []bool{false, true} {
		round := func() {
			for i := range refs {
				refs[i] = b.Add(&in, durable, 1)
			}
			must(t, b.Begin())
			for _, ref := range refs {
				b.Append(q, ref, 0, 64, 0, 0)
			}
			b.Log(q)
			b.Commit()
			for now := int64(0); q.Index.Ready().Count > 1; now += 100 { // fresh and not; the last keeps its chunk alive
				q.Index.Take(now, &item)
				must(t, reader.Read(q, &item, &out))
				q.Settle(item.Seq, item.Size)
			}
			q.Flush()
		}
		if allocs := testing.AllocsPerRun(500, round); allocs != 0 {
			t.Errorf("durable=%v: %v allocations for %d messages", durable, allocs, len(refs))
		}
	}
}
