package segment_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

func TestTornTailIsTrimmed(t *testing.T) {
	disk := simdisk.New(simdisk.Options{BlockSize: 512})
	l := open(t, disk.Dir(""))
	for n := range 100 {
		l.add(n, 1000)
		if n == 29 {
			must(t, l.Sync())
		}
	}
	for seed := range uint64(50) {
		after := disk.Crash(rand.New(rand.NewPCG(seed, 0)))
		l := open(t, after.Dir(""))
		count := len(l.numbers)
		l.add(count, 8)
		must(t, l.Sync())
		again := open(t, after.Kill().Dir(""))
		if count < 30 || !slices.Equal(again.numbers, upTo(count+1)) || len(l.damage)+len(again.damage) > 0 {
			t.Fatalf("seed %d: recovered %v and %v, then %v and %v", seed, l.numbers, l.damage, again.numbers, again.damage)
		}
	}
}

func TestEveryFlippedByteLosesOneRecordAndIsReported(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	l := openWith(t, segment.Options{Dir: disk.Dir(""), SegmentSize: 4096})
	places := l.addMany(4, 16)
	must(t, errors.Join(l.Sync(), l.Sync())) // the second records the first
	name, end := l.name(places[0]), places[3].Offset()+segment.HeaderSize+16
	for offset := range end {
		after := disk.Kill()
		must(t, after.FlipBit("", name, int64(offset), int(offset%8)))
		l := openWith(t, segment.Options{Dir: after.Dir(""), SegmentSize: 4096})
		if len(l.numbers) < 3 || len(l.damage) != 1 || l.damage[0].File != name || offset-l.damage[0].At.Offset() >= uint32(l.damage[0].Length) {
			t.Fatalf("offset %d: recovered %v and %v", offset, l.numbers, l.damage)
		}
	}
}

func TestRecordAtTheWrongPlaceIsRejected(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	dir := disk.Dir("")
	l := openWith(t, segment.Options{Dir: dir, SegmentSize: segmentSize, Salt: func() uint64 { return 7 }})
	places := l.addMany(100, 1000)
	must(t, l.Sync())
	record := disk.Files("")[l.name(places[0])][places[0].Offset():places[1].Offset()]
	// Another offset of the same segment, and the same offset of another.
	for _, at := range []segment.Position{places[5], segment.At(2, places[0].Offset())} {
		f, err := dir.Open(l.name(at))
		must(t, err)
		_, err = f.WriteAt(record, int64(at.Offset()))
		must(t, errors.Join(err, f.Close()))
		var d *segment.Damage
		if _, err := l.read(at); !errors.As(err, &d) || d.At != at || d.File != l.name(at) {
			t.Errorf("read at %x: %v", at, err)
		}
	}
}

func TestReadFaultInATruncatedFile(t *testing.T) {
	for _, packed := range []bool{false, true} {
		path := t.TempDir()
		l := open(t, segment.Dir(path))
		places := l.addMany(100, 1000)
		must(t, l.Sync())
		if packed {
			must(t, l.Pack(1, segment.Selection{Keep: everyNth(places, 1), Vital: everyNth(places, 100)}, noPause))
		}
		l.expect(places[0], 0) // maps it
		must(t, os.Truncate(filepath.Join(path, l.name(places[0])), int64(os.Getpagesize())))
		if _, err := l.read(places[50]); !errors.Is(err, segment.ErrDamaged) {
			t.Errorf("packed=%v: read past the end: %v", packed, err)
		}
		var found, gaps int
		must(t, l.Scan(1, 0, segmentSize, func(segment.Record) { found++ }, func(*segment.Damage) { gaps++ }))
		if found == 0 || gaps == 0 {
			t.Errorf("packed=%v: a scan finds %d records and %d gaps", packed, found, gaps)
		}
		l.expect(places[99], 99)
		must(t, l.Trim())
		if countFiles(t, segment.Dir(path), ".damaged") != 1 {
			t.Errorf("packed=%v: no copy of the file was kept", packed)
		}
		l.close()
	}
}

func TestVitalRecordsOutliveAnyOnePage(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	l := openWith(t, segment.Options{Dir: disk.Dir(""), SegmentSize: 8 * segmentSize})
	places := l.addMany(6000, 80)
	must(t, l.Sync())
	vital := everyNth(places, 50)
	must(t, l.Pack(1, segment.Selection{Keep: everyNth(places, 1), Vital: vital}, noPause))
	name := l.name(places[0])
	l.close()
	for offset := 0; offset < len(disk.Files("")[name]); offset += simdisk.PageSize {
		after := disk.Kill()
		must(t, after.ZeroPage("", name, int64(offset)))
		l := open(t, after.Dir(""))
		for i := range vital {
			l.expect(places[50*i], 50*i)
			if !slices.Contains(l.numbers, 50*i) {
				t.Fatalf("page at %d: replay lacks record %d", offset, 50*i)
			}
		}
		if len(l.damage) == 0 || !slices.IsSorted(l.numbers) {
			t.Fatalf("page at %d: damage is %v, or the order is wrong", offset, l.damage)
		}
	}
}

func TestDenseNoiseIsLeftUnpacked(t *testing.T) {
	dir := segment.Dir(t.TempDir())
	l := open(t, dir)
	defer l.close()
	noise := rand.NewChaCha8([32]byte{})
	var places []segment.Position
	for range 100 {
		var b segment.Batch
		_, room := b.Add(kind, 1000)
		_, _ = noise.Read(room)
		a, err := l.Append(&b, 0)
		must(t, err)
		places = append(places, a.Base())
		a.Commit()
	}
	must(t, l.Sync())
	err := l.Pack(1, segment.Selection{Keep: everyNth(places, 1)}, noPause)
	if !errors.Is(err, segment.ErrNoGain) || countFiles(t, dir, ".pack")+countFiles(t, dir, ".pack.tmp") > 0 {
		t.Errorf("Pack: %v", err)
	}
}
