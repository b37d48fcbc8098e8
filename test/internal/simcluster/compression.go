package simcluster

import (
	"errors"
	"sync"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

// prepareCompression packs a segment and reads it back. Package segment makes its process-wide
// compressors at their first use, and they hold channels. If that happened in one test's virtual
// time, the next test to use them would crash.
var prepareCompression = sync.OnceValue(func() error {
	const segmentSize, kind = 64 << 10, segment.FirstKind
	log, err := segment.Open(segment.Options{Dir: simdisk.New(simdisk.Options{}).Dir(""), SegmentSize: segmentSize})
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // the disk is thrown away
	if err := log.Recover(0, 0, func(segment.Record) {}, func(*segment.Damage) {}); err != nil {
		return err
	}
	var records [2]segment.Position // the second does not fit beside the first, and so seals its segment
	for i := range records {
		var batch segment.Batch
		offset, _ := batch.Add(kind, segmentSize*2/3)
		appender, err := log.Append(&batch, 0)
		if err != nil {
			return err
		}
		records[i] = appender.Base() + segment.Position(offset)
		appender.Commit()
	}
	first := records[0]
	if err := errors.Join(log.Sync(), log.Pack(first.Segment(), segment.Selection{Keep: []uint32{first.Offset()}}, func() error { return nil })); err != nil {
		return err
	}
	reader := log.NewReader()
	defer reader.Release()
	_, err = reader.Read(first)
	return err
})
