package fuzz

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/cespare/xxhash/v2"
)

func FuzzCheckpoint(f *testing.F) {
	seed := seedStore(f)
	checkpoint, log := seed["checkpoint"], firstSegment+".seg"
	f.Add(checkpoint, false)
	f.Add(checkpoint[:len(checkpoint)-8], true)
	f.Add(checkpoint[:len(checkpoint)-12], true)
	f.Fuzz(func(t *testing.T, file []byte, addSum bool) {
		if addSum {
			file = binary.LittleEndian.AppendUint64(bytes.Clone(file), xxhash.Sum64(file))
		}
		exerciseStore(t, map[string][]byte{"checkpoint": file, log: seed[log]})
	})
}
