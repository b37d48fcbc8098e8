package segment_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

func TestRollingOversizeGroupsAndReopening(t *testing.T) {
	dir := segment.Dir(t.TempDir())
	var places []segment.Position
	for range 3 {
		l := open(t, dir)
		if !slices.Equal(l.numbers, upTo(len(places))) || len(l.damage) > 0 {
			t.Fatalf("recovered %v and %v", l.numbers, l.damage)
		}
		for _, size := range []int{4, 40_000, 40_000, 3 * segmentSize, 100, segmentSize - 100, segmentSize, 8} {
			places = append(places, l.add(len(places), size))
		}
		for n, at := range places {
			l.expect(at, n)
		}
		l.close()
	}
	if !slices.IsSorted(places) {
		t.Errorf("positions do not rise: %x", places)
	}
}

func TestNotesLandAfterTheOpenGroup(t *testing.T) {
	dir := segment.Dir(t.TempDir())
	l := open(t, dir)
	a, err := l.Append(new(segment.Batch), 100)
	must(t, err)
	l.Note(kind, payload(1, 8))
	l.expect(a.Add(kind, payload(0, 8)), 0) // before it is written
	end := a.Commit()
	l.add(2, 8)
	l.Note(kind, payload(3, 2*segmentSize))
	must(t, l.Sync())
	if l.Synced() < end || l.Backlog() != 0 {
		t.Errorf("synced to %x of %x, with a backlog of %d", l.Synced(), end, l.Backlog())
	}
	l.close()
	if _, err := l.Append(new(segment.Batch), 1); !errors.Is(err, segment.ErrClosed) {
		t.Errorf("Append after Close: %v", err)
	}
	l = open(t, dir)
	if !slices.Equal(l.numbers, upTo(4)) {
		t.Errorf("recovered %v", l.numbers)
	}
	l.close()
}

func TestReusedFileShowsNoStaleRecords(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	l := openWith(t, segment.Options{Dir: disk.Dir(""), SegmentSize: segmentSize, Salt: func() uint64 { return 7 }, Go: func(work func()) { work() }})
	places := l.addMany(70, 1000)
	must(t, l.Sync())
	for range everyNth(places, 1) {
		must(t, l.Reclaim(1))
		if l.name(places[0]) == "" {
			t.Fatal("a retained segment was reclaimed")
		}
		l.Release(1)
	}
	must(t, l.Reclaim(1))
	disk.SetHook(func(c simdisk.Call) error {
		if c.Op == simdisk.OpCreate {
			t.Errorf("%s was made while a dead file was at hand", c.Name)
		}
		return nil
	})
	n := 70
	for l.add(n, 1000).Segment() < 3 {
		n++
	}
	must(t, l.Sync())
	l = open(t, disk.Kill().Dir(""))
	if !slices.Equal(l.numbers, upTo(n + 1)[len(everyNth(places, 1)):]) || len(l.damage) > 0 {
		t.Errorf("recovered %v and %v", l.numbers, l.damage)
	}
}

func TestScratchReusesAFileThatWasMappedAgain(t *testing.T) {
	dir := segment.Dir(t.TempDir())
	l := openWith(t, segment.Options{Dir: dir, SegmentSize: segmentSize, Scratch: true})
	for n := 0; n < 20; n += 2 {
		first, second := l.add(n, 40_000), l.add(n+1, 40_000)
		must(t, errors.Join(l.Trim(), l.Trim()))
		l.expect(first, n)
		l.Release(first.Segment())
		l.Release(second.Segment())
	}
	l.close()
	if countFiles(t, dir, "") != 0 {
		t.Error("Close left scratch files")
	}
}

func TestScratchStaysAsItIsUnderAnAppender(t *testing.T) {
	dir := simdisk.New(simdisk.Options{}).Dir("")
	l := openWith(t, segment.Options{Dir: dir, SegmentSize: segmentSize, Scratch: true, Go: func(work func()) { work() }})
	defer l.close()
	a, err := l.Append(new(segment.Batch), 100)
	must(t, err)
	defer a.Commit()
	l.addMany(3, 40_000)
	if err := l.Pack(1, segment.Selection{}, noPause); err == nil || !l.Segments()[0].Active {
		t.Error("the segment counts as finished")
	}
	must(t, errors.Join(l.Trim(), l.Trim()))
	l.expect(a.Add(kind, payload(9, 8)), 9)
}

type syncResult chan error

func (s syncResult) Synced(err error) { s <- err }

func TestConcurrentAppendersAndReaders(t *testing.T) {
	const workers, each = 4, 150
	for _, scratch := range []bool{false, true} {
		t.Run(fmt.Sprint("scratch ", scratch), func(t *testing.T) {
			dir := simdisk.New(simdisk.Options{}).Dir("") // the race detector does not see into real maps
			l := openWith(t, segment.Options{Dir: dir, SegmentSize: segmentSize, Scratch: scratch})
			var running sync.WaitGroup
			for worker := range workers {
				running.Go(func() {
					var places []segment.Position
					for i, result := 0, make(syncResult); i < each; i++ {
						places = append(places, l.add(worker*each+i, 4+i*16))
						l.expect(places[i/2], worker*each+i/2)
						err := l.Trim()
						if !scratch && i%10 == 0 {
							l.AfterSync(places[i]+1, result)
							err = errors.Join(err, <-result)
						}
						if err != nil {
							t.Error(err)
						}
					}
				})
			}
			running.Wait()
			l.close()
			if scratch {
				return
			}
			l = open(t, dir)
			slices.Sort(l.numbers)
			if !slices.Equal(l.numbers, upTo(workers*each)) {
				t.Errorf("recovered %d records", len(l.numbers))
			}
		})
	}
}

func TestPackingUnderAReader(t *testing.T) {
	dir := segment.Dir(t.TempDir())
	l := open(t, dir)
	places := l.addMany(400, 200)
	must(t, l.Sync())
	r := l.NewReader()
	record, err := r.Read(places[1])
	must(t, err)
	release := r.Keep()
	r.Release()
	for _, step := range []int{2, 20} { // the second packs a packed file
		var reading sync.WaitGroup
		reading.Go(func() {
			for range 200 {
				l.expect(places[40], 40)
			}
		})
		must(t, l.Pack(1, segment.Selection{Keep: everyNth(places, step)}, l.Trim))
		reading.Wait()
	}
	must(t, errors.Join(l.Trim(), l.Trim()))
	if number(t, record) != 1 {
		t.Error("a kept payload changed")
	}
	release()
	l.close()

	l = open(t, dir)
	defer l.close()
	for n := range everyNth(places, 1) {
		if got, err := l.read(places[n]); n%20 == 0 && got != n || n%20 != 0 && !errors.Is(err, segment.ErrDropped) {
			t.Fatalf("record %d reads as %d: %v", n, got, err)
		}
	}
	if countFiles(t, dir, ".pack") != 1 || countFiles(t, dir, ".seg") != 2 {
		t.Error("the original of the packed file is still there")
	}
}
