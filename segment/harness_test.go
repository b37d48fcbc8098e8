package segment_test

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/segment"
)

const (
	segmentSize = 64 << 10
	kind        = segment.FirstKind
)

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// opened is a log and what its recovery gave.
type opened struct {
	*segment.Log
	t       testing.TB
	numbers []int
	damage  []*segment.Damage
}

func open(t testing.TB, dir segment.FS) *opened {
	return openWith(t, segment.Options{Dir: dir, SegmentSize: segmentSize})
}

func openWith(t testing.TB, opts segment.Options) *opened {
	log, err := segment.Open(opts)
	must(t, err)
	o := &opened{Log: log, t: t}
	if !opts.Scratch {
		must(t, log.Recover(0, 0, func(r segment.Record) { o.numbers = append(o.numbers, number(t, r)) },
			func(d *segment.Damage) { o.damage = append(o.damage, d) }))
	}
	return o
}

func (o *opened) close() { must(o.t, o.Close()) }

func payload(n, size int) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint32(nil, uint32(n)), size/4)
}

func number(t testing.TB, r segment.Record) int {
	n := int(binary.LittleEndian.Uint32(r.Payload))
	if !bytes.Equal(r.Payload, payload(n, len(r.Payload))) {
		t.Errorf("record %d was altered", n)
	}
	return n
}

// add appends a group of one record, and retains its segment.
func (o *opened) add(n, size int) segment.Position {
	var b segment.Batch
	_, room := b.Add(kind, size)
	copy(room, payload(n, size))
	a, err := o.Append(&b, 0)
	must(o.t, err)
	defer a.Commit()
	o.Retain(a.Base().Segment())
	return a.Base()
}

func (o *opened) addMany(count, size int) (places []segment.Position) {
	for n := range count {
		places = append(places, o.add(n, size))
	}
	return places
}

func (o *opened) read(at segment.Position) (int, error) {
	r := o.NewReader()
	defer r.Release()
	record, err := r.Read(at)
	if err != nil {
		return 0, err
	}
	return number(o.t, record), nil
}

func (o *opened) expect(at segment.Position, want int) {
	if got, err := o.read(at); err != nil || got != want {
		o.t.Helper()
		o.t.Errorf("record %d reads as %d: %v", want, got, err)
	}
}

func (o *opened) name(at segment.Position) string {
	name, _ := o.FileName(at.Segment())
	return name
}

func countFiles(t testing.TB, dir segment.FS, suffix string) (count int) {
	names, err := dir.List()
	must(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, suffix) {
			count++
		}
	}
	return count
}

func upTo(count int) (numbers []int) {
	for n := range count {
		numbers = append(numbers, n)
	}
	return numbers
}

// everyNth selects records of the first segment.
func everyNth(places []segment.Position, step int) (offsets []uint32) {
	for i := 0; i < len(places) && places[i].Segment() == places[0].Segment(); i += step {
		offsets = append(offsets, places[i].Offset())
	}
	return offsets
}

func noPause() error { return nil }
