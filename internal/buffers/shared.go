package buffers

import "sync/atomic"

// Shared is a slice with several holders, of which the last gives it to Put. On nil its methods do nothing.
type Shared struct {
	bytes   []byte
	holders atomic.Int32
}

// Share makes the caller the first holder of a slice.
func Share(b []byte) *Shared {
	s := &Shared{bytes: b}
	s.holders.Store(1)
	return s
}

// Hold adds a holder. The caller is one already.
func (s *Shared) Hold() {
	if s != nil {
		s.holders.Add(1)
	}
}

// Release ends one hold.
func (s *Shared) Release() {
	if s != nil && s.holders.Add(-1) == 0 {
		Put(s.bytes)
	}
}

// Keep is Hold, and returns Release.
func (s *Shared) Keep() (release func()) {
	s.Hold()
	return s.Release
}
