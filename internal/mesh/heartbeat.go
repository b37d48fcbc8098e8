package mesh

import (
	"encoding/binary"
	"errors"

	"github.com/leveretmq/leveret/internal/wire"
)

// A heartbeat is its length as a varint, and then its fields.
const (
	fieldFlags = 1
	// maxHeartbeat bounds a heartbeat with its length.
	maxHeartbeat = 1 << 10
)

var errHeartbeatTooLarge = errors.New("it sent a heartbeat that is too large")

func encodeHeartbeat(flags byte) []byte {
	fields := wire.AppendUint(nil, fieldFlags, uint64(flags))
	return append(binary.AppendUvarint(nil, uint64(len(fields))), fields...)
}

// parseHeartbeats passes on the flags of each whole heartbeat, and returns the rest, moved to the front of in.
func parseHeartbeats(in []byte, heard func(flags byte)) ([]byte, error) {
	rest := in
	for {
		size, n := binary.Uvarint(rest)
		if n < 0 || size > uint64(maxHeartbeat-n) {
			return nil, errHeartbeatTooLarge
		}
		if n == 0 || size > uint64(len(rest)-n) {
			return append(in[:0], rest...), nil
		}
		var flags byte
		r := wire.NewReader(rest[n:][:size])
		for r.Next() {
			if r.Field() == fieldFlags {
				flags = byte(r.Uint()) // higher bits are a later version's
			}
		}
		if err := r.Err(); err != nil {
			return nil, err
		}
		heard(flags)
		rest = rest[n:][size:]
	}
}
