package mesh

import (
	"encoding/binary"
	"errors"

	"github.com/leveretmq/leveret/internal/wire"
)

// A beat is its length as a varint, and then its fields.
const (
	fieldNote = 1
	// maxBeat bounds a beat with its length.
	maxBeat = 1 << 10
)

var errBeatTooLarge = errors.New("it sent a heartbeat that is too large")

func encodeBeat(note byte) []byte {
	fields := wire.AppendUint(nil, fieldNote, uint64(note))
	return append(binary.AppendUvarint(nil, uint64(len(fields))), fields...)
}

// parseBeats passes on the note of each whole beat, and returns the rest, moved to the front of in.
func parseBeats(in []byte, heard func(note byte)) ([]byte, error) {
	rest := in
	for {
		size, n := binary.Uvarint(rest)
		if n < 0 || size > uint64(maxBeat-n) {
			return nil, errBeatTooLarge
		}
		if n == 0 || size > uint64(len(rest)-n) {
			return append(in[:0], rest...), nil
		}
		var note byte
		r := wire.NewReader(rest[n:][:size])
		for r.Next() {
			if r.Field() == fieldNote {
				note = byte(r.Uint()) // higher bits are a later version's
			}
		}
		if err := r.Err(); err != nil {
			return nil, err
		}
		heard(note)
		rest = rest[n:][size:]
	}
}
