package segment_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/leveretmq/leveret/segment"
)

const benchBatch, benchRecord = 64, 256

// appendStep appends a batch and a small record after it, reads the batch, and lets go of old segments.
func appendStep(l *opened, durable bool) (step, end func()) {
	var b segment.Batch
	var last uint32
	body, r := payload(1, benchRecord), l.NewReader()
	return func() {
		for range benchBatch {
			_, room := b.Add(kind, benchRecord)
			copy(room, body)
		}
		a, err := l.Append(&b, 100)
		must(l.t, err)
		a.Add(kind, body[:8])
		for i := range segment.Position(benchBatch) {
			_, err = r.Read(a.Base() + i*(segment.HeaderSize+benchRecord))
			must(l.t, err)
		}
		a.Commit()
		b.Reset()
		if id := a.Base().Segment(); durable && id != last {
			must(l.t, l.Sync())
			must(l.t, l.Reclaim(last))
			last = id
		}
	}, func() { r.Release(); l.close() }
}

func benchLog(t testing.TB, scratch bool) *opened {
	return openWith(t, segment.Options{Dir: segment.Dir(t.TempDir()), SegmentSize: 8 << 20, Scratch: scratch, NoSync: true})
}

func TestRecordsCostNoAllocation(t *testing.T) {
	for _, scratch := range []bool{false, true} {
		step, end := appendStep(benchLog(t, scratch), !scratch)
		if allocs := testing.AllocsPerRun(200, step); allocs != 0 {
			t.Errorf("scratch=%v: %v allocations for a batch", scratch, allocs)
		}
		end()
	}
}

func BenchmarkAppendAndRead(b *testing.B) {
	for _, scratch := range []bool{false, true} {
		b.Run(fmt.Sprint("scratch=", scratch), func(b *testing.B) {
			step, end := appendStep(benchLog(b, scratch), !scratch)
			defer end()
			b.SetBytes(benchRecord)
			b.ReportAllocs()
			b.ResetTimer()
			for i := 0; i < b.N; i += benchBatch {
				step()
			}
		})
	}
}

func BenchmarkSync(b *testing.B) {
	l := openWith(b, segment.Options{Dir: segment.Dir(b.TempDir()), SegmentSize: 32 << 20})
	step, end := appendStep(l, true)
	defer end()
	for b.Loop() {
		step()
		must(b, l.Sync())
	}
}

// fillSegment fills the first segment with JSON.
func fillSegment(l *opened) (offsets []uint32) {
	rng := rand.New(rand.NewPCG(1, 0))
	for {
		var batch segment.Batch
		_, room := batch.Add(kind, benchRecord)
		copy(room, fmt.Sprintf(`{"id":"%016x","customer":%d,"total":%d,"note":"%-200d"}`, rng.Uint64(), rng.IntN(1e6), rng.IntN(1e4), rng.Uint64()))
		a, err := l.Append(&batch, 0)
		must(l.t, err)
		a.Commit()
		if a.Base().Segment() > 1 {
			must(l.t, l.Sync())
			return offsets
		}
		offsets = append(offsets, a.Base().Offset())
	}
}

func BenchmarkPack(b *testing.B) {
	for range b.N {
		b.StopTimer()
		l := benchLog(b, false)
		offsets := fillSegment(l)
		b.SetBytes(int64(len(offsets)) * benchRecord)
		b.StartTimer()
		must(b, l.Pack(1, segment.Selection{Keep: offsets}, noPause))
		l.close()
	}
}

func BenchmarkReadPacked(b *testing.B) {
	l := benchLog(b, false)
	defer l.close()
	offsets := fillSegment(l)
	must(b, l.Pack(1, segment.Selection{Keep: offsets}, noPause))
	r := l.NewReader()
	defer r.Release()
	b.SetBytes(benchRecord)
	for i := 0; b.Loop(); i++ {
		if i%len(offsets) == 0 { // forget the unpacked blocks
			must(b, l.Trim())
			must(b, l.Trim())
		}
		_, err := r.Read(segment.At(1, offsets[i%len(offsets)]))
		must(b, err)
	}
}
