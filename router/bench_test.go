package router

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/frame"
)

// benchmarkRoute binds destinations 0 to count-1 and routes changing keys, each
// of which must reach want destinations.
func benchmarkRoute(b *testing.B, kind Kind, count, want int, bindingOf func(int) binding, keyOf func(int) string, headers frame.Table) {
	table := New[int](kind)
	for i := range count {
		bound := bindingOf(i)
		table.Bind(i, bound.key, frame.Table(bound.args))
	}
	keys := make([][]byte, 1<<14)
	for i := range keys {
		keys[i] = []byte(keyOf(i))
	}
	dst := make([]int, 0, want)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		dst = table.Route(dst[:0], keys[i%len(keys)], headers)
		if len(dst) != want {
			b.Fatalf("%d destinations, want %d", len(dst), want)
		}
	}
}

func keyed(format string) func(int) binding {
	return func(i int) binding { return binding{key: fmt.Sprintf(format, i)} }
}

func BenchmarkTopic(b *testing.B) {
	key := func(i int) string { return fmt.Sprintf("orders.region%d.created.%d", i*7919%1000, 1000000+i) }
	for _, pattern := range []string{"orders.region%d.*.*", "orders.region%d.#", "*.region%d.created.*", "#.region%d.#"} {
		b.Run(pattern, func(b *testing.B) { benchmarkRoute(b, Topic, 1000, 1, keyed(pattern), key, nil) })
	}
}

func BenchmarkDirect(b *testing.B) {
	benchmarkRoute(b, Direct, 1000, 1, keyed("jobs-%d"), func(i int) string { return fmt.Sprint("jobs-", i%1000) }, nil)
}

func BenchmarkFanout(b *testing.B) {
	benchmarkRoute(b, Fanout, 10, 10, keyed("%d"), strconv.Itoa, nil)
}

func BenchmarkHeaders(b *testing.B) {
	args := func(i int) frame.Table { return table("tenant", frame.Long(int64(i)), "format", frame.String("pdf")) }
	for _, count := range []int{10, 1000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			benchmarkRoute(b, Headers, count, 1, func(i int) binding { return binding{args: string(args(i))} }, strconv.Itoa, args(7))
		})
	}
}

func BenchmarkConsistentHash(b *testing.B) {
	for _, count := range []int{10, 1000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			benchmarkRoute(b, ConsistentHash, count, 1, func(int) binding { return binding{key: "1"} }, strconv.Itoa, nil)
		})
	}
}

// BenchmarkRebind unbinds and binds one of 100,000 bindings on the same key.
func BenchmarkRebind(b *testing.B) {
	const count = 100_000
	for _, kind := range allKinds {
		b.Run(kind.String(), func(b *testing.B) {
			table := New[int](kind)
			for i := range count {
				table.Bind(i, "1", nil)
			}
			for i := 0; b.Loop(); i++ {
				table.Unbind(i%count, "1", nil)
				table.Bind(i%count, "1", nil)
			}
		})
	}
}
