package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

const home = "catalog"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantEqual(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func open(t testing.TB, dir segment.FS) *Catalog {
	t.Helper()
	c, err := Open(Options{Dir: dir})
	must(t, err)
	return c
}

func appendAll[T Definition](all []Definition, c *Catalog) []Definition {
	for _, d := range All[T](c) {
		all = append(all, d)
	}
	return all
}

func everything(c *Catalog) (all []Definition) {
	for _, add := range []func([]Definition, *Catalog) []Definition{
		appendAll[VHost], appendAll[User], appendAll[Permission], appendAll[TopicPermission],
		appendAll[Exchange], appendAll[Queue], appendAll[Binding], appendAll[Parameter],
	} {
		all = add(all, c)
	}
	return all
}

func putAll(t testing.TB, c *Catalog, definitions ...Definition) {
	t.Helper()
	for _, d := range definitions {
		must(t, c.Apply(Put(d)))
	}
}

// sample has every field of every type, in the order of everything. It is the content of testdata/format1.
func sample() []Definition {
	const odd = "a/\x00\xff\n队列"
	arguments := frame.AppendField(nil, "x-max-length", frame.Long(7))
	return []Definition{
		VHost{Name: "/"},
		VHost{odd, "about", "quorum", []string{"", odd}, true, false},
		User{odd, []byte{0, 1, 2}, HashMD5, []string{"administrator"}, map[string]int64{"max-channels": -1, "": math.MaxInt64, "zero": 0}},
		Permission{"/", odd, "c", "w", "r"},
		TopicPermission{"/", odd, "e", "w", "r"},
		Exchange{"/", "", "direct", true, false, false, nil, 0},
		Exchange{"/", "e", "x-delayed-message", false, true, false, arguments, 1 << 62},
		Exchange{odd, "e", "topic", false, false, true, nil, 0},
		Queue{"/", "aa", 1, true, false, false, arguments, false},
		Queue{"/", "b", 256, false, true, false, nil, false},
		Queue{odd, odd, math.MaxInt64, false, false, true, nil, false},
		Binding{"/", "e", "b", false, "", nil},
		Binding{"/", "e", "b", false, "", arguments},
		Binding{"/", "e", "b", false, "k", nil},
		Binding{"/", "e", "b", true, "", nil},
		Binding{"/", "eb", "", false, "", nil},
		Parameter{"", "global", "cluster_name", []byte(`"x"`)},
		Parameter{"/", "policy", "p", bytes.Repeat([]byte("1"), 300)},
	}
}

func TestEveryFieldIsKept(t *testing.T) {
	for name, dir := range map[string]segment.FS{"memory": nil, "disk": segment.Dir(t.TempDir())} {
		t.Run(name, func(t *testing.T) {
			c, backwards := open(t, dir), sample()
			slices.Reverse(backwards)
			putAll(t, c, backwards...)
			wantEqual(t, c.Dirty(), dir != nil)
			must(t, c.Close())
			wantError(t, c.Apply(Put(VHost{})), ErrClosed)
			if dir != nil {
				c = open(t, dir)
			}
			wantEqual(t, everything(c), sample())
			for _, d := range sample() {
				got, _ := Get(c, d)
				wantEqual(t, got, d)
			}
			must(t, errors.Join(c.Flush(), c.Close()))
		})
	}
}

func TestReadsShareNothing(t *testing.T) {
	c, given := open(t, nil), User{Name: "u", PasswordHash: []byte{1}, Tags: []string{"a"}}
	putAll(t, c, given, VHost{Name: "v"}, Permission{VHost: "v", User: "u", Read: "r"})
	got, _ := c.User("u")
	given.Tags[0], got.Tags[0], given.PasswordHash[0], got.PasswordHash[0] = "x", "y", 2, 3
	got, _ = c.User("u")
	wantEqual(t, got, User{Name: "u", PasswordHash: []byte{1}, Tags: []string{"a"}})
	p, _ := c.Permission("v", "u")
	_, swapped := c.Permission("u", "v")
	_, present := c.VHost("v")
	_, absent := c.VHost("u")
	wantEqual(t, []any{p.Read, swapped, present, absent}, []any{"r", false, true, false})
}

func TestFieldsAreExtensible(t *testing.T) {
	c, longer, shorter := open(t, nil), Put(Queue{Name: "a", ID: 1, Durable: true}), Put(Queue{Name: "b"})
	longer.value += string(fields{}.text("a later field"))
	shorter.value = string(fields{}.number(2))
	must(t, c.Apply(longer, shorter))
	wantEqual(t, All[Queue](c), []Queue{{Name: "a", ID: 1, Durable: true}, {Name: "b", ID: 2}})
}

func TestFreshEndsForGood(t *testing.T) {
	dir := simdisk.New(simdisk.Options{}).Dir(home)
	c := open(t, dir)
	must(t, errors.Join(c.Apply(), c.Apply(Command{}), c.Close()))
	c = open(t, dir)
	wantEqual(t, c.Fresh(), true)
	c.slack = 0
	must(t, errors.Join(c.Apply(Put(VHost{}), Delete(VHost{})), c.Close()))
	wantEqual(t, c.store.generation, uint64(2))
	wantEqual(t, open(t, dir).Fresh(), false)
}

func TestLogStaysInProportion(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	c := open(t, disk.Dir(home))
	for i := range 2000 {
		putAll(t, c, Parameter{Name: fmt.Sprint(i % 10), Value: make([]byte, 1000)})
		must(t, c.Flush())
		if used := disk.Usage().Bytes; used > 2*(defaultSlack+30_000) {
			t.Fatalf("10 kB of definitions take %d bytes", used)
		}
	}
	if c.store.generation > 10 {
		t.Errorf("2 MB of changes caused %d snapshots", c.store.generation)
	}
}

func TestFlushesShareSyncsAndHoldUpNoApply(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	c := open(t, disk.Dir(home))
	syncs, stalled, resume := 0, make(chan struct{}), make(chan struct{})
	disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpSync {
			syncs++
			if syncs == 1 {
				close(stalled)
				<-resume
			}
		}
		return nil
	})
	var flushers sync.WaitGroup
	for i := range 20 {
		putAll(t, c, Queue{Name: fmt.Sprint(i)})
		flushers.Go(func() {
			if err := c.Flush(); err != nil {
				t.Error(err)
			}
		})
		<-stalled
	}
	wantEqual(t, len(All[Queue](c)), 20)
	close(resume)
	flushers.Wait()
	wantEqual(t, syncs, 4) // two rounds, on two copies
	calls := disk.Usage().Calls
	must(t, c.Flush())
	wantEqual(t, []any{c.Dirty(), disk.Usage().Calls}, []any{false, calls})
}

// A writer moves tokens between queues, one atomic step at a time, while snapshots scan.
func TestSnapshotsAreConsistentUnderWrites(t *testing.T) {
	const tokens = 2000
	token := func(n int) Queue { return Queue{VHost: fmt.Sprint(n % 7), Name: fmt.Sprint(n), ID: uint64(n)} }
	disk := simdisk.New(simdisk.Options{})
	c := open(t, disk.Dir(home))
	c.slack = math.MinInt32 // a snapshot at every Flush
	for n := range tokens {
		putAll(t, c, token(n))
	}
	var writer sync.WaitGroup
	stop := make(chan struct{})
	writer.Go(func() {
		for n := 0; c.Apply(Delete(token(n)), Put(token(n+tokens))) == nil; n++ {
			select {
			case <-stop:
				return
			default:
				runtime.Gosched()
			}
		}
	})
	for i := range 10 {
		to := disk.Dir(fmt.Sprint("backup", i))
		must(t, errors.Join(c.Flush(), c.Backup(to)))
		restored := open(t, to)
		var ids []uint64
		for _, q := range All[Queue](restored) {
			ids = append(ids, q.ID)
		}
		if len(ids) != tokens || slices.Max(ids)-slices.Min(ids) != tokens-1 {
			t.Fatalf("backup has %d queues, from %d to %d", len(ids), slices.Min(ids), slices.Max(ids))
		}
		if restored.NextID() <= c.NextID() {
			t.Fatal("a restored catalog may repeat ids")
		}
	}
	close(stop)
	writer.Wait()
	must(t, c.Close())
	wantEqual(t, everything(open(t, disk.Dir(home))), everything(c))
}

func benchmarkDir(b *testing.B, queues int) segment.FS {
	dir := segment.Dir(b.TempDir())
	c := open(b, dir)
	arguments := frame.AppendField(nil, "x-queue-type", frame.String("classic"))
	for i := range queues {
		putAll(b, c, Queue{VHost: "/", Name: fmt.Sprintf("orders.region-%016d", i), ID: c.NextID(), Durable: true, Arguments: arguments})
	}
	must(b, c.Close())
	return dir
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkOpenEmpty(b *testing.B) {
	for b.Loop() {
		must(b, open(b, segment.Dir(b.TempDir())).Close())
	}
}

func BenchmarkOpen100kQueues(b *testing.B) {
	dir := benchmarkDir(b, 100_000)
	before := heapBytes()
	var c *Catalog
	for b.Loop() {
		c = open(b, dir)
		must(b, c.Close())
	}
	b.ReportMetric((heapBytes()-before)/100_000, "heap-B/queue")
	runtime.KeepAlive(c)
}

func BenchmarkWith100kQueues(b *testing.B) {
	c := open(b, benchmarkDir(b, 100_000))
	putAll(b, c, Permission{"/", "guest", ".*", ".*", ".*"})
	for _, tc := range []struct {
		name string
		run  func()
	}{
		{"All", func() { All[Queue](c) }},
		{"Permission", func() { c.Permission("/", "guest") }},
		{"IdleFlush", func() { _ = c.Flush() }},
		{"ApplyAndFlush", func() { must(b, errors.Join(c.Apply(Put(Queue{Name: "q"})), c.Flush())) }},
		{"Snapshot", func() { payloads, _ := c.snapshot(); must(b, c.store.replace(payloads)) }},
	} {
		b.Run(tc.name, func(b *testing.B) {
			for b.Loop() {
				tc.run()
			}
		})
	}
	must(b, c.Close())
}
