package segment

import (
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// BlockSize is about the most that one damaged spot in a packed segment can lose, unless one record is larger.
const BlockSize = 32 << 10

const (
	// A block starts with the offsets of its first and last record, its unpacked length and its codec.
	blockPrefix = 13
	// Larger blocks stay as they are, so that they are read from the map and not from the heap.
	maxCompressed = 1 << 20

	codecNone = 0
	codecZstd = 1
)

// ErrNoGain is Pack's answer for a segment that would hardly shrink.
var ErrNoGain = errors.New("packing would save too little")

var encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2*BlockSize))
})

// Pack rewrites a sealed segment with only the records at the given rising
// offsets, compressed where that pays. Their positions do not change, so no
// index has to follow. pause is called between blocks; its error stops the work.
func (l *Log) Pack(id uint32, keep []uint32, pause func() error) error {
	r := l.NewReader()
	defer r.Release()
	if err := r.enter(id); err != nil {
		return err
	}
	s := r.segment
	l.filesMu.Lock()
	oldName, oldSize, unfit := s.name, s.size, s.active || s.damaged
	l.filesMu.Unlock()
	if unfit {
		return fmt.Errorf("%s is active or damaged: %w", oldName, ErrNoGain)
	}
	p := packer{source: &r, pause: pause, oldSize: oldSize}
	name := fileName(id, s.salt, packedSuffix)
	// Readers keep the view that r pins, whatever becomes of the names meanwhile.
	s.mapMu.Lock()
	defer s.mapMu.Unlock()
	err := replaceFile(l.opts.Dir, name, l.syncs(), func(f File) error { return p.write(f, keep) })
	if err != nil {
		return err
	}
	l.filesMu.Lock()
	l.releaseView(s.view)
	s.name, s.size, s.packed, s.view = name, p.written, true, nil
	l.filesMu.Unlock()
	if oldName == name {
		return nil
	}
	return l.opts.Dir.Remove(oldName)
}

type packer struct {
	source  *Reader
	pause   func() error
	oldSize int64

	file        File
	written     int64
	kept        int64 // the bytes of the records so far, before compression
	first, last uint32
	plain       []byte
	payload     []byte
	out         []byte
}

func (p *packer) write(f File, keep []uint32) error {
	p.file, p.out = f, fileHeader(packedMagic)
	s := p.source.segment
	for _, offset := range keep {
		record, err := p.source.Read(At(s.id, offset))
		if errors.Is(err, ErrDropped) {
			continue
		} else if err != nil {
			return err
		}
		if len(p.plain)+len(record.Payload) > BlockSize {
			if err := p.endBlock(); err != nil {
				return err
			}
		}
		if len(p.plain) == 0 {
			p.first = offset
		}
		p.last = offset
		p.plain = appendRecord(le.AppendUint32(p.plain, offset), s.salt, offset, record.Kind, record.Payload)
	}
	if err := p.endBlock(); err != nil {
		return err
	}
	p.addRecord(kindSeal, append(le.AppendUint64(nil, 0), sealFinal))
	return p.flush()
}

func (p *packer) endBlock() error {
	if len(p.plain) == 0 {
		return nil
	}
	zipper, err := encoder()
	if err != nil {
		return err
	}
	b := le.AppendUint32(le.AppendUint32(le.AppendUint32(p.payload[:0], p.first), p.last), uint32(len(p.plain)))
	if b = append(b, codecZstd); len(p.plain) <= maxCompressed {
		b = zipper.EncodeAll(p.plain, b)
	}
	if size := len(b) - blockPrefix; size == 0 || size > len(p.plain)*7/8 {
		b = append(append(b[:blockPrefix-1], codecNone), p.plain...)
	}
	p.addRecord(kindBlock, b)
	p.kept += int64(len(p.plain))
	p.payload, p.plain = b, p.plain[:0]
	// Give up early on a segment that has so far proved dense and incompressible.
	size := p.written + int64(len(p.out))
	if size > p.oldSize*7/8 || (p.source.view.packed == nil && p.kept > p.oldSize/8 && size > int64(p.last)*7/8) {
		return ErrNoGain
	}
	if len(p.out) >= 256<<10 {
		if err := p.flush(); err != nil {
			return err
		}
	}
	return p.pause()
}

func (p *packer) addRecord(kind Kind, payload []byte) {
	p.out = appendRecord(p.out, ^p.source.segment.salt, uint32(p.written)+uint32(len(p.out)), kind, payload)
}

func (p *packer) flush() error {
	_, err := p.file.WriteAt(p.out, p.written)
	p.written, p.out = p.written+int64(len(p.out)), p.out[:0]
	return err
}
