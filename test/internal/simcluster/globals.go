package simcluster

import (
	"errors"
	"sync"
	"time"

	"github.com/dlclark/regexp2"

	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

func init() { buffers.Scramble = true }

// prepareGlobals sets up, outside virtual time, the process-wide state that libraries create at
// its first use. Otherwise it would belong to the first test that used it, and break the next.
var prepareGlobals = sync.OnceValue(func() error { return errors.Join(startPatternClock(), makeCompressors()) })

// startPatternClock starts the goroutine by which regexp2 times its matches. It runs until the longest timeout has passed.
func startPatternClock() error {
	pattern := regexp2.MustCompile("a", regexp2.None)
	pattern.MatchTimeout = 365 * 24 * time.Hour
	_, err := pattern.MatchString("a")
	return err
}

// makeCompressors packs a segment and reads it back, because package segment's compressors hold channels.
func makeCompressors() error {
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
}
