package segment

import (
	"errors"
	"fmt"
)

var (
	// ErrDamaged marks bytes that are not what was written.
	ErrDamaged = errors.New("damaged")
	// ErrDropped is the error for a record that Pack was told to leave out.
	ErrDropped = errors.New("record was compacted away")
	// ErrNewerFormat marks a file that a later release wrote.
	ErrNewerFormat = errors.New("written in a newer format by a later release")
	// ErrClosed is the error of every append after Close.
	ErrClosed = errors.New("log is closed")
)

// Damage says where a log has lost bytes. It matches ErrDamaged.
type Damage struct {
	File   string
	At     Position
	Length int // zero if unknown
	Cause  string
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s", d.File, d.At.Offset(), d.Cause)
}

func (d *Damage) Unwrap() error { return ErrDamaged }
