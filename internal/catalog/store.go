package catalog

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/leveretmq/leveret/segment"
)

// growthStep lets most appends leave the file's size alone, which makes their sync cheaper.
const growthStep = 4096

// recoverable marks a failure after which the files can still be written.
type recoverable struct{ error }

func (h recoverable) Unwrap() error { return h.error }

func isRecoverable(err error) bool { return errors.As(err, new(recoverable)) }

// writeFailure describes a failed write, which can be tried again only if it lacked space.
func writeFailure(name string, err error) error {
	err = fmt.Errorf("write %s: %w", name, err)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return recoverable{err}
	}
	return err
}

// store writes the two copies. It is not safe for concurrent use.
type store struct {
	dir        segment.FS
	files      [2]segment.File
	generation uint64
	boot       uint32
	end        int64 // where the next record goes
	synced     int64 // both copies are durable up to here
	allocated  int64
}

// resume takes over two copies that are in step. It needs no free space, so a
// broker can start on a full disk.
func (s *store) resume(found dirState) (err error) {
	best := found.best()
	for i, name := range copyNames {
		s.files[i], err = s.dir.Open(name)
		if err != nil {
			return err
		}
		if err = s.files[i].Truncate(best.end); err != nil {
			return err
		}
	}
	// The last run may have died before it synced its renames.
	if err = s.dir.Sync(); err != nil {
		return err
	}
	// Bytes past the sync point are written again even where they can be read:
	// after a failed sync, Linux goes on serving pages that it will never store.
	s.synced = min(found.copies[0].synced, found.copies[1].synced)
	s.end = s.synced
	return s.write(best.data[s.end:best.end], true)
}

func (s *store) encode(dst []byte, base int64, payloads [][]byte) []byte {
	size := len(dst)
	for _, payload := range payloads {
		size += recordHeadSize + len(payload)
	}
	dst = append(make([]byte, 0, size), dst...)
	for _, payload := range payloads {
		dst = record{s.generation, s.boot, payload}.appendTo(dst, base)
	}
	return dst
}

// append adds a record for each payload. After a harmless failure, the next
// call must start with the same payloads.
func (s *store) append(payloads [][]byte, sync bool) error {
	records := s.encode(nil, s.end, payloads)
	// Claim the room in both first, so that a full disk does not set them apart.
	if end := s.end + int64(len(records)); end > s.allocated {
		size := (end + growthStep - 1) / growthStep * growthStep
		for i, f := range s.files {
			if err := f.Allocate(size); err != nil {
				return writeFailure(copyNames[i], err)
			}
		}
		s.allocated = size
	}
	return s.write(records, sync)
}

// write syncs one copy before it touches the other. The second can then vouch
// for the first, so even the last records cannot be mistaken for a torn tail.
func (s *store) write(records []byte, sync bool) error {
	end := s.end + int64(len(records))
	twinSynced := s.synced
	for i, f := range s.files {
		if _, err := f.WriteAt(records, s.end); err != nil {
			return writeFailure(copyNames[i], err)
		}
		if !sync {
			continue
		}
		if err := s.writeHeader(i, s.synced, twinSynced); err != nil {
			return err
		}
		if err := f.Sync(); err != nil {
			return fmt.Errorf("sync %s: %w", copyNames[i], err)
		}
		twinSynced = end
	}
	if sync {
		if err := s.markSynced(end); err != nil {
			return err
		}
	}
	s.end = end
	return nil
}

// markSynced notes in both headers what is now durable. The note itself can wait for a later sync.
func (s *store) markSynced(end int64) error {
	for i := range s.files {
		if err := s.writeHeader(i, end, end); err != nil {
			return err
		}
	}
	s.synced = end
	return nil
}

func (s *store) writeHeader(i int, synced, twinSynced int64) error {
	if _, err := s.files[i].WriteAt(header{s.generation, synced, twinSynced, s.boot}.encode(), 0); err != nil {
		return writeFailure(copyNames[i], err)
	}
	return nil
}

// replace starts the next generation with the given records. Both new files
// are complete before either takes its place.
func (s *store) replace(payloads [][]byte) error {
	next := store{dir: s.dir, generation: s.generation + 1, boot: s.boot}
	image := next.encode(make([]byte, headerSize), 0, payloads)
	next.end = int64(len(image))
	copy(image, header{generation: next.generation, synced: next.end, boot: next.boot}.encode())
	if err := next.stage(image); err != nil {
		_ = next.close() // the files are abandoned
		s.removeStaged()
		return err
	}
	_ = s.close() // the new files hold all that the old ones do
	*s = next
	for _, name := range copyNames {
		if err := s.dir.Rename(name+segment.TempSuffix, name); err != nil {
			return err
		}
	}
	if err := s.dir.Sync(); err != nil {
		return err
	}
	err := s.markSynced(s.end)
	if isRecoverable(err) {
		return errors.Unwrap(err) // the old generation is gone, so the caller cannot go on with it
	}
	return err
}

func (s *store) stage(image []byte) (err error) {
	for i, name := range copyNames {
		name += segment.TempSuffix
		s.files[i], err = s.dir.Create(name)
		if err == nil {
			_, err = s.files[i].WriteAt(image, 0)
		}
		if err != nil {
			return recoverable{fmt.Errorf("write %s: %w", name, err)}
		}
		if err = s.files[i].Sync(); err != nil {
			return fmt.Errorf("sync %s: %w", name, err)
		}
	}
	return nil
}

func (s *store) removeStaged() {
	for _, name := range copyNames {
		_ = s.dir.Remove(name + segment.TempSuffix) // only to free the space, if there is such a file
	}
}

// finish makes all that was written durable, the notes in the headers too.
func (s *store) finish() error {
	if s.synced < s.end {
		if err := s.write(nil, true); err != nil {
			return err
		}
	}
	return errors.Join(s.files[0].Sync(), s.files[1].Sync())
}

func (s *store) close() (err error) {
	for i, f := range s.files {
		if f != nil {
			err = errors.Join(err, f.Close())
			s.files[i] = nil
		}
	}
	return err
}

// writeOnce leaves a catalog in the directory, and no file open.
func (s *store) writeOnce(payloads [][]byte) error {
	err := s.replace(payloads)
	if err == nil {
		err = s.finish()
	}
	return errors.Join(err, s.close())
}
