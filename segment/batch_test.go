package segment_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/leveretmq/leveret/segment"
)

func TestLentRecordsReadLikeCopiedOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, scratch := range []bool{false, true} {
		l := openWith(t, segment.Options{Dir: segment.Dir(t.TempDir()), SegmentSize: segmentSize, Scratch: scratch})
		var b segment.Batch
		for range 50 {
			var offsets []uint32
			for n := range random.IntN(8) {
				whole := payload(n, 4+4*random.IntN(2000))
				copied := []int{0, random.IntN(len(whole)), len(whole)}[random.IntN(3)]
				offset, head := b.AddLent(kind, copied, whole[copied:])
				copy(head, whole)
				offsets = append(offsets, offset)
				if random.IntN(6) == 0 && number(t, segment.Record{Payload: b.Payload(offset)}) != n {
					t.Fatalf("record %d is not at its offset in the batch", n)
				}
			}
			a, err := l.Append(&b, 0)
			must(t, err)
			a.Commit()
			for n, offset := range offsets {
				l.expect(a.Base()+segment.Position(offset), n)
			}
			b.Reset()
		}
		l.close()
	}
}

// A scratch log checks its records except for a moment, while it is short and reuses its files.
func TestDamageToAScratchBacklogIsFound(t *testing.T) {
	dir := t.TempDir()
	l := openWith(t, segment.Options{Dir: segment.Dir(dir), SegmentSize: segmentSize, Scratch: true, Go: func(work func()) { work() }})
	const size = segmentSize * 3 / 4
	isChecked := func(at segment.Position) bool {
		file, err := os.OpenFile(filepath.Join(dir, l.name(at)), os.O_WRONLY, 0)
		must(t, err)
		_, err = file.WriteAt([]byte{0xff}, int64(at.Offset())+100)
		must(t, errors.Join(err, file.Close()))
		r := l.NewReader()
		defer r.Release()
		_, err = r.Read(at)
		return errors.Is(err, segment.ErrDamaged)
	}
	var flowing segment.Position
	for n := range 10 {
		l.Release(flowing.Segment())
		flowing = l.add(n, size)
		l.expect(flowing, n)
	}
	if isChecked(flowing) {
		t.Error("records are checked while their reader keeps up")
	}

	l.Release(flowing.Segment())
	l.Release(l.add(0, size).Segment())
	lasting := l.add(0, 1000)
	must(t, errors.Join(l.Trim(), l.Trim()))
	l.expect(lasting, 0)
	next := l.add(1, 1000)
	if !isChecked(lasting) || !isChecked(next) {
		t.Error("damage to a record that has lasted, or that follows a lull, is not found")
	}

	backlog := l.addMany(10, size)
	for n := range 10 { // it is still long, though it now reuses files
		l.Release(backlog[0].Segment())
		backlog = append(backlog[1:], l.add(n, size))
	}
	for _, at := range backlog {
		if !isChecked(at) {
			t.Errorf("damage at %x is not found", at)
		}
	}
	l.close()
}
