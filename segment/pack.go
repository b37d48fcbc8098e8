package segment

import (
	"encoding/binary"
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

// Selection lists, by rising offset, the records that a packed segment keeps.
type Selection struct {
	Keep []uint32
	// Vital are those of Keep that others depend on. They get a second copy, in another block.
	Vital []uint32
}

// Pack rewrites a sealed segment with only some of its records, compressed
// where that pays. Their positions do not change, so no index has to follow.
// pause is called between blocks; its error stops the work.
func (l *Log) Pack(id uint32, records Selection, pause func() error) error {
	return l.pack(id, &packer{records: records, pause: pause})
}

// Repair is Pack for a damaged segment, and runs even if that saves no space. It first keeps a
// copy of the file. The records must be intact.
func (l *Log) Repair(id uint32, records Selection) error {
	return l.pack(id, &packer{records: records, pause: func() error { return nil }, repairing: true})
}

func (l *Log) pack(id uint32, p *packer) error {
	r := l.NewReader()
	defer r.Release()
	if err := r.enter(id); err != nil {
		return err
	}
	s := r.segment
	l.filesMu.Lock()
	oldName, unfit := s.name, s.active || s.writers > 0 || (s.damaged && !p.repairing)
	p.source, p.oldSize = &r, s.size
	l.filesMu.Unlock()
	if unfit {
		return fmt.Errorf("%s is active or damaged: %w", oldName, ErrNoGain)
	}
	if p.repairing {
		if err := l.keepDamagedCopy(s); err != nil {
			return err
		}
	}
	name := fileName(id, s.salt, packedSuffix)
	// Readers keep the view that r pins, whatever becomes of the names meanwhile.
	s.mapMu.Lock()
	defer s.mapMu.Unlock()
	if err := replaceFile(l.opts.Dir, name, l.syncs(), p.write); err != nil {
		return err
	}
	l.filesMu.Lock()
	l.releaseView(s.view)
	s.name = name
	s.size = p.written
	s.packed = true
	s.view = nil
	s.damaged, s.badHeader, s.copyKept = false, false, false
	l.filesMu.Unlock()
	if oldName == name {
		return nil
	}
	return l.opts.Dir.Remove(oldName)
}

type packer struct {
	records   Selection
	pause     func() error
	repairing bool
	source    *Reader
	oldSize   int64

	file    File
	written int64
	out     []byte // the rest of the file so far
	lead    int64  // the bytes before the first kindBlock
	kept    int64  // the bytes of those blocks so far, before compression

	first, last, next uint32 // offsets in the block being built
	plain             []byte
}

// write puts the copies first, where a file that is cut short still has them.
func (p *packer) write(f File) error {
	p.file = f
	p.out = fileHeader(packedMagic, 0)
	if len(p.records.Vital) > 0 {
		if err := p.addBlocks(kindCopy, p.records.Vital); err != nil {
			return err
		}
		p.out = appendRecord(p.out, p.source.segment.key, uint32(p.size()), kindPad, make([]byte, pageSize))
	}
	p.lead = p.size()
	p.kept = 0
	if err := p.addBlocks(kindBlock, p.records.Keep); err != nil {
		return err
	}
	p.out = appendSeal(p.out, p.source.segment.key, uint32(p.size()), 0)
	return p.flush()
}

func (p *packer) size() int64 { return p.written + int64(len(p.out)) }

func (p *packer) tooLarge(size int64) bool { return !p.repairing && size > p.oldSize*7/8 }

func (p *packer) addBlocks(kind Kind, offsets []uint32) error {
	for _, offset := range offsets {
		record, err := p.source.Read(At(p.source.segment.id, offset))
		if errors.Is(err, ErrDropped) {
			continue
		} else if err != nil {
			return err
		}
		length := len(record.Payload)
		if length > maxCompressed && p.tooLarge(p.size()+int64(length)) {
			return ErrNoGain
		}
		if len(p.plain)+length > BlockSize {
			if err := p.endBlock(kind); err != nil {
				return err
			}
		}
		if len(p.plain) == 0 {
			p.first, p.next = offset, offset
		}
		// The block's checksum stands for the records' own, which would not compress.
		p.plain = binary.AppendUvarint(append(p.plain, byte(record.Kind)), uint64(offset-p.next))
		p.plain = append(binary.AppendUvarint(p.plain, uint64(length)), record.Payload...)
		p.last, p.next = offset, record.end().Offset()
	}
	return p.endBlock(kind)
}

func (p *packer) endBlock(kind Kind) error {
	if len(p.plain) == 0 {
		return nil
	}
	zipper, err := encoder()
	if err != nil {
		return err
	}
	start, offset := len(p.out), uint32(p.size())
	b := le.AppendUint64(le.AppendUint32(p.out, 0), uint64(kind))
	b = le.AppendUint32(le.AppendUint32(le.AppendUint32(b, p.first), p.last), uint32(len(p.plain)))
	b = append(b, codecZstd)
	if len(p.plain) <= maxCompressed {
		b = zipper.EncodeAll(p.plain, b)
	}
	if body := start + HeaderSize + blockPrefix; len(b) == body || len(b)-body > len(p.plain)*7/8 {
		b = append(append(b[:body-1], codecNone), p.plain...)
	}
	le.PutUint32(b[start:], uint32(len(b)-start-HeaderSize))
	hashRecords(b[start:])
	placeRecords(b[start:], p.source.segment.key, offset)
	p.kept += int64(len(p.plain))
	p.out = b
	p.plain = p.plain[:0]
	if p.tooLarge(p.size()) || (kind == kindBlock && p.cannotShrink()) {
		return ErrNoGain
	}
	if len(p.out) >= copyBuffer {
		if err := p.flush(); err != nil {
			return err
		}
	}
	return p.pause()
}

// cannotShrink reports whether a segment has so far proved dense and incompressible,
// and its last record to keep lies near its end.
func (p *packer) cannotShrink() bool {
	keep := p.records.Keep
	return !p.repairing && p.source.view.packed == nil && p.kept > p.oldSize/8 && p.size()-p.lead > int64(p.last)*7/8 &&
		p.tooLarge(int64(keep[len(keep)-1]))
}

func (p *packer) flush() error {
	_, err := p.file.WriteAt(p.out, p.written)
	p.written = p.size()
	p.out = p.out[:0]
	return err
}
