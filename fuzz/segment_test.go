package fuzz

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/segment"
)

// The first segment's name, key and header size, by docs/storage-format.md with a salt of zero.
const (
	firstSegment      = "0000000001-0000000000000000"
	firstSegmentKey   = 0x9e3779b97f4a7c15
	segmentHeaderSize = 24
	storeQueue        = 1
)

type storeOwner struct{}

func (storeOwner) Loaded(error)   {}
func (storeOwner) String() string { return "q" }

func storeMust(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t testing.TB, disk *simdisk.Disk) (*store.Store, *store.Queue) {
	s, err := store.Open(store.Options{Dir: disk.Dir(""), Scratch: disk.Dir("scratch"), SegmentSize: 4096, Salt: func() uint64 { return 0 }})
	storeMust(t, err)
	q := new(store.Queue)
	s.Add(q, storeQueue, true, storeOwner{})
	storeMust(t, s.Recover())
	return s, q
}

// seedStore returns the files of a store with every kind of record in one segment.
func seedStore(f *testing.F) map[string][]byte {
	disk := simdisk.New(simdisk.Options{})
	s, q := openStore(f, disk)
	b := s.NewBatch()
	for priority := range uint8(2) {
		ref := b.Add(&message.Message{RoutingKey: []byte("k"), Body: bytes.Repeat([]byte("body"), 20)}, true, 3)
		storeMust(f, b.Begin())
		for range 3 {
			b.Append(q, ref, priority, 80, int64(priority)*900, 0)
		}
		b.Log(q)
		b.Commit()
	}
	var item index.Item
	q.Index.Take(0, &item)
	q.Settle(item.Seq, item.Size)
	q.Index.Take(0, &item)
	q.NoteReturn(item.Seq, q.Index.CountReturn(item.Seq), 500)
	q.Index.Postpone(item.Seq, item.Size, 500)
	q.Flush()
	storeMust(f, s.Close())
	return disk.Files("")
}

// resumRecords gives each record of the first segment the checksums that its length and kind call for.
func resumRecords(file []byte) []byte {
	file = bytes.Clone(file)
	le := binary.LittleEndian
	for at := segmentHeaderSize; at+segment.HeaderSize <= len(file); {
		length, kind := uint64(le.Uint32(file[at:])), uint64(file[at+4])
		end := at + segment.HeaderSize + int(length)
		if end > len(file) {
			break
		}
		hi, lo := bits.Mul64(firstSegmentKey^(uint64(at)<<32|length), 0x9e3779b97f4a7c15)
		hi, lo = bits.Mul64(hi^lo^kind, 0xc2b2ae3d27d4eb4f)
		le.PutUint64(file[at+4:], kind^xxhash.Sum64(file[at+segment.HeaderSize:end])<<32^(hi^lo)&^0xff)
		at = end
	}
	return file
}

// exerciseStore wants any files to be served, and to be repaired so that a check is clean and agrees.
func exerciseStore(t *testing.T, files map[string][]byte) {
	disk := simdisk.New(simdisk.Options{})
	for name, content := range files {
		storeMust(t, segment.WriteFile(disk.Dir(""), name, content))
	}
	queues, dir := map[uint64]string{storeQueue: "q"}, disk.Kill().Dir("")
	found, err := store.Repair(dir, queues, nil)
	if errors.Is(err, segment.ErrNewerFormat) || errors.Is(err, segment.ErrNoIDs) {
		return
	}
	storeMust(t, err)
	after, err := store.Check(dir, queues, nil)
	storeMust(t, err)
	if len(after.Damage) > 0 || after.Messages != found.Messages {
		t.Fatalf("Repair gave %+v, and a Check after it %+v", found, after)
	}
	s, q := openStore(t, disk.Kill())
	if served := drainStore(t, s, q); served != found.Messages {
		t.Fatalf("%d messages are served, and Repair counted %d", served, found.Messages)
	}
	storeMust(t, s.Close())
}

func drainStore(t *testing.T, s *store.Store, q *store.Queue) (served uint64) {
	reader := s.NewReader()
	defer reader.Release()
	q.Index.Wake(1<<63 - 1)
	for q.Index.HasReady() {
		var item index.Item
		storeMust(t, q.Index.LoadHead())
		q.Index.Take(0, &item)
		if err := reader.Read(q, &item, new(message.Message)); err == nil {
			served++
		} else if !store.IsLoss(err) {
			t.Fatal(err)
		}
		q.Settle(item.Seq, item.Size)
	}
	return served
}

func fuzzSegment(f *testing.F, name string, seed map[string][]byte) {
	if !bytes.Equal(resumRecords(seed[name]), seed[name]) || len(seed[name]) == 0 {
		f.Fatal("the checksums here are not those of the log")
	}
	for _, checkpointed := range []bool{false, true} {
		f.Add(seed[name], true, checkpointed)
		f.Add(seed[name][:len(seed[name])-40], false, checkpointed)
	}
	f.Fuzz(func(t *testing.T, file []byte, resum, checkpointed bool) {
		if resum {
			file = resumRecords(file)
		}
		files := map[string][]byte{name: file}
		if checkpointed {
			files["checkpoint"] = seed["checkpoint"]
		}
		exerciseStore(t, files)
	})
}

func FuzzPlainSegment(f *testing.F) {
	seed, name := seedStore(f), firstSegment+".seg"
	overlapping := bytes.Clone(seed[name])
	overlapping[segmentHeaderSize] += 32 // the first record now runs into the second
	f.Add(overlapping[:185], true, true)
	unchained := bytes.Clone(seed[name])
	unchained[386]++ // the first sequence number in the second batch's enqueue record
	f.Add(unchained, true, true)
	fuzzSegment(f, name, seed)
}

func FuzzPackedSegment(f *testing.F) {
	seed, disk := seedStore(f), simdisk.New(simdisk.Options{})
	storeMust(f, segment.WriteFile(disk.Dir(""), firstSegment+".seg", seed[firstSegment+".seg"]))
	log, err := segment.Open(segment.Options{Dir: disk.Dir("")})
	storeMust(f, err)
	var records segment.Selection
	storeMust(f, log.Scan(1, 0, 4096, func(r segment.Record) {
		records.Keep = append(records.Keep, r.At.Offset())
		if r.Kind > segment.FirstKind {
			records.Vital = append(records.Vital, r.At.Offset())
		}
	}, func(d *segment.Damage) { f.Fatal(d) }))
	storeMust(f, errors.Join(log.Repair(1, records), log.Close()))
	for name, content := range disk.Files("") {
		if strings.HasSuffix(name, ".pack") {
			seed[name] = withoutPad(content)
		}
	}
	fuzzSegment(f, firstSegment+".pack", seed)
}

// withoutPad takes out the page of zeros, on which the fuzzer would spend most of its changes.
func withoutPad(file []byte) []byte {
	pad := segmentHeaderSize + segment.HeaderSize + int(binary.LittleEndian.Uint32(file[segmentHeaderSize:]))
	return resumRecords(append(file[:pad:pad], file[pad+segment.HeaderSize+4096:]...))
}
