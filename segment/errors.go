package segment

import (
	"errors"
	"fmt"
	"syscall"
)

var (
	// ErrDamaged marks bytes that are not what was written.
	ErrDamaged = errors.New("damaged")
	// ErrDropped is the error for a record that Pack was told to leave out.
	ErrDropped = errors.New("record was compacted away")
	// ErrNewerFormat marks a file that a later release wrote.
	ErrNewerFormat = errors.New("written in a newer format by a later release")
	// ErrNoIDs is the error for a log whose segment ids have run out.
	ErrNoIDs = errors.New("segment ids have run out")
	// ErrClosed is the error of every append after Close.
	ErrClosed = errors.New("log is closed")
)

// IsFull reports whether an error means that the disk has no room.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// Damage says where a log has lost bytes. It matches ErrDamaged.
type Damage struct {
	File string
	// At has the segment's id and an offset in File.
	At     Position
	Length int // zero if unknown
	Cause  string
}

func missingFile(id uint32) *Damage {
	return &Damage{File: fmt.Sprintf("segment %010d", id), At: At(id, 0), Cause: "the file is missing"}
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s", d.File, d.At.Offset(), d.Cause)
}

func (d *Damage) Unwrap() error { return ErrDamaged }
