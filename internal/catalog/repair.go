package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/leveretmq/leveret/segment"
)

// unknownBoots is how many starts Repair allows for since the last surviving
// record, when no header is left to tell it.
const unknownBoots = 1 << 16

// Check reads a catalog that is not open, and changes nothing. It returns one
// problem, matching segment.ErrDamaged, for each damaged or missing copy. What a
// crash leaves behind is no problem. err means that it could not check.
func Check(dir segment.FS) (problems []error, err error) {
	found, err := readDirState(dir)
	if err != nil {
		return nil, fmt.Errorf("check catalog: %w", err)
	}
	return found.problems(), nil
}

// Repair rebuilds a damaged catalog that is not open from every record that
// either copy still holds, and keeps each damaged file as NAME.damaged-N. lost
// describes the rest. A lost deletion brings its definition back.
func Repair(dir segment.FS) (lost []string, err error) {
	if lost, err = repair(dir); err != nil {
		return nil, fmt.Errorf("repair catalog: %w", err)
	}
	return lost, nil
}

func repair(dir segment.FS) (lost []string, err error) {
	found, err := readDirState(dir)
	if err != nil || len(found.problems()) == 0 {
		return nil, err
	}
	if found.best() != nil {
		c, err := Open(Options{Dir: dir})
		if err != nil {
			return nil, err
		}
		return nil, c.Close()
	}
	if !slices.ContainsFunc(found.copies[:], func(c *fileCopy) bool { return !c.missing && !c.unreadable }) {
		return nil, errors.Join(found.problems()...) // the disk may yet yield them, and an empty catalog helps nobody
	}
	rebuilt := &store{dir: dir}
	payloads, lost := salvage(found, rebuilt)
	for _, c := range found.copies {
		if err := found.quarantine(dir, c); err != nil {
			return nil, err
		}
	}
	return lost, rebuilt.writeOnce(payloads)
}

// place is where a record lies. Both copies have the same record in the same place.
type place struct {
	generation uint64
	offset     int64
}

// findRecords searches both files for valid records.
func findRecords(found dirState) map[place]record {
	records := map[place]record{}
	for _, c := range found.copies {
		for offset := int64(headerSize); offset < int64(len(c.data)); {
			r, ok := recordAt(c.data, offset)
			if ok {
				records[place{r.generation, offset}] = r
			}
			if r.generation == 0 {
				offset++
			} else {
				offset += r.size()
			}
		}
	}
	return records
}

// salvage returns the surviving payloads in order, and gives rebuilt a
// generation and a boot number no lower than any that it saw.
func salvage(found dirState, rebuilt *store) (payloads [][]byte, lost []string) {
	records := findRecords(found)
	rebuilt.generation, rebuilt.boot = found.latest()
	headerless := rebuilt.generation == 0
	for _, r := range records {
		rebuilt.generation, rebuilt.boot = max(rebuilt.generation, r.generation), max(rebuilt.boot, r.boot)
	}
	places := slices.SortedFunc(maps.Keys(records), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.generation, b.generation), cmp.Compare(a.offset, b.offset))
	})
	end := int64(headerSize)
	loseUpTo := func(offset int64) {
		if offset > end {
			lost = append(lost, fmt.Sprintf("the changes in bytes %d to %d of %s and %s", end, offset, copyNames[0], copyNames[1]))
		}
	}
	var older [][]byte
	for _, at := range places {
		if r := records[at]; r.generation < rebuilt.generation {
			older = append(older, r.payload)
		} else {
			loseUpTo(at.offset)
			payloads = append(payloads, r.payload)
			end = max(end, at.offset+r.size())
		}
	}
	var synced int64
	for _, c := range found.copies {
		if c.generation == rebuilt.generation {
			synced = max(synced, c.synced, c.twinSynced)
		}
	}
	loseUpTo(synced)
	if synced == 0 {
		lost = append(lost, fmt.Sprintf("any changes after byte %d: no header is left to say how far the files reached", end))
	}
	if headerless {
		rebuilt.boot += unknownBoots
	}
	if len(lost) > 0 {
		payloads = append(older, payloads...) // a copy from before the last snapshot may fill the gaps
	}
	return append(payloads, nil), lost // the empty record keeps an emptied catalog from passing for fresh
}
