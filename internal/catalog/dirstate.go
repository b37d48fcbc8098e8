package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/leveretmq/leveret/segment"
)

var copyNames = [2]string{"catalog.a", "catalog.b"}

// fileCopy is one of the two files, as found.
type fileCopy struct {
	header     // zero if it cannot be read
	name       string
	data       []byte
	end        int64 // where the unbroken run of records stops
	missing    bool
	unreadable bool // the disk would not give its bytes
	damage     error
}

// dirState is what a directory holds. Reading it changes nothing.
type dirState struct {
	names  []string
	copies [2]*fileCopy
}

func readDirState(dir segment.FS) (s dirState, err error) {
	s.names, err = dir.List()
	if err != nil {
		return s, err
	}
	for i, name := range copyNames {
		if !slices.Contains(s.names, name) {
			s.copies[i] = &fileCopy{name: name, missing: true}
		} else {
			s.copies[i], err = readCopy(dir, name)
			if err != nil {
				return s, err
			}
		}
	}
	s.copies[0].compareWith(s.copies[1])
	s.copies[1].compareWith(s.copies[0])
	for i, c := range s.copies {
		// Records that are missing at a copy's end count as a torn tail only if the other copy still has them.
		if c.damage == nil && s.copies[1-i].damage != nil && c.end < c.twinSynced {
			c.damage = damageAt(c.name, c.end, fmt.Sprintf("no valid record, though the catalog was synced up to %d", c.twinSynced))
		}
	}
	return s, nil
}

func readCopy(dir segment.FS, name string) (*fileCopy, error) {
	data, err := segment.ReadFile(dir, name)
	switch {
	case errors.Is(err, syscall.EIO), errors.Is(err, segment.ErrDamaged):
		return &fileCopy{name: name, unreadable: true, damage: fmt.Errorf("%w: %w", damageAt(name, 0, "it cannot be read"), err)}, nil
	case err != nil:
		return nil, err
	}
	c := &fileCopy{name: name, data: data}
	c.header, c.damage = decodeHeader(name, data)
	if errors.Is(c.damage, segment.ErrNewerFormat) {
		return nil, c.damage
	}
	if c.damage != nil {
		return c, nil
	}
	c.end = headerSize
	for {
		r, ok := recordAt(data, c.end)
		if !ok || r.generation != c.generation {
			break
		}
		c.end += r.size()
	}
	if c.end < c.synced {
		c.damage = damageAt(name, c.end, fmt.Sprintf("no valid record, though the file was synced up to %d", c.synced))
	}
	return c, nil
}

// compareWith finds the damage that only the other copy can reveal.
func (c *fileCopy) compareWith(twin *fileCopy) {
	switch {
	case c.damage != nil:
	case c.missing:
		// A crash can interrupt the making of the first two files.
		unborn := twin.missing || twin.damage == nil && twin.twinSynced == 0 && twin.end == headerSize
		if !unborn {
			c.damage = damageAt(c.name, 0, "the file is missing")
		}
	case twin.twinSynced > 0 && c.before(twin.generation, twin.twinSynced):
		c.damage = damageAt(c.name, c.end, "it lacks records that "+twin.name+" says were synced")
	}
}

func (c *fileCopy) before(generation uint64, offset int64) bool {
	return c.generation < generation || c.generation == generation && c.end < offset
}

// replay rebuilds the state from an undamaged copy.
func (c *fileCopy) replay() *state {
	s := newState()
	for offset := int64(headerSize); offset < c.end; {
		r, _ := recordAt(c.data, offset)
		s.apply(r.payload)
		offset += r.size()
	}
	return s
}

func (s dirState) problems() (problems []error) {
	for _, c := range s.copies {
		if c.damage != nil {
			problems = append(problems, c.damage)
		}
	}
	return problems
}

// best returns the undamaged copy that reaches furthest, or nil. In a new
// directory that is a missing one, with no records.
func (s dirState) best() (best *fileCopy) {
	for _, c := range s.copies {
		if c.damage == nil && (best == nil || best.before(c.generation, c.end)) {
			best = c
		}
	}
	return best
}

// inStep reports whether the copies are intact and differ at most in how far they reach.
func (s dirState) inStep() bool {
	a, b := s.copies[0], s.copies[1]
	if a.damage != nil || b.damage != nil || a.missing || a.generation != b.generation {
		return false
	}
	shared := min(a.end, b.end)
	return bytes.Equal(a.data[headerSize:shared], b.data[headerSize:shared])
}

// latest returns the highest generation and boot that either header states.
func (s dirState) latest() (generation uint64, boot uint32) {
	a, b := s.copies[0], s.copies[1]
	return max(a.generation, b.generation), max(a.boot, b.boot)
}

// quarantine keeps a damaged file under a new name. Where it can it leaves the
// original, since a directory with neither file passes for a new one.
func (s dirState) quarantine(dir segment.FS, c *fileCopy) error {
	if c.missing || c.damage == nil {
		return nil
	}
	for n := 1; ; n++ {
		switch name := fmt.Sprintf("%s.damaged-%d", c.name, n); {
		case slices.Contains(s.names, name):
		case c.unreadable:
			return dir.Rename(c.name, name)
		default:
			return segment.WriteFile(dir, name, c.data)
		}
	}
}
