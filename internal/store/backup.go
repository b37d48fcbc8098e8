package store

import (
	"errors"
	"slices"

	"github.com/leveretmq/leveret/segment"
)

// Backup copies the durable log into a directory that holds no store, while
// this one runs. The copy is the store at one moment during the call, as a crash
// would leave it with everything synced. Compaction waits until the call returns,
// which must be before Close. A copy that was cut short reports missing segments.
func (s *Store) Backup(to segment.FS) error {
	if !s.Durable() {
		return errors.New("nothing is durable, so there is nothing to back up")
	}
	if err := checkUnused(to); err != nil {
		return err
	}
	// Packing would leave out messages whose dead letters came after the moment of the copy.
	s.compactor.mu.Lock()
	defer s.compactor.mu.Unlock()
	log := s.logs[durableLog]
	snap, ids, err := s.retainSnapshot()
	defer func() {
		for _, id := range ids {
			log.Release(id)
		}
	}()
	if err == nil {
		err = segment.WriteFile(to, checkpointName, snap.file)
	}
	for ; err == nil && len(ids) > 0; ids = ids[1:] {
		err = log.CopyTo(to, ids[0], snap.synced)
		log.Release(ids[0])
	}
	return err
}

func checkUnused(dir segment.FS) error {
	other, err := openDurable(Options{Dir: dir})
	if err != nil {
		return err
	}
	if other.HasData() || other.checkpoints.savedErr == nil {
		return errors.New("the backup directory already holds a store")
	}
	return nil
}

// retainSnapshot retains the segments that a snapshot needs, before any checkpoint can reclaim them.
func (s *Store) retainSnapshot() (snap snapshot, ids []uint32, err error) {
	s.checkpoints.mu.Lock()
	defer s.checkpoints.mu.Unlock()
	if snap, err = s.snapshot(false); err != nil {
		return snap, nil, err
	}
	log := s.logs[durableLog]
	for _, info := range log.Segments() {
		if _, dead := slices.BinarySearch(snap.dead, info.ID); !dead && info.ID <= snap.synced.Segment() && log.Retain(info.ID) {
			ids = append(ids, info.ID)
		}
	}
	return snap, ids, nil
}
