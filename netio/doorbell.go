package netio

import (
	"errors"

	"golang.org/x/sys/unix"
)

// doorbell brings a loop a turn after each poll, from ring until silence. The loop alternates the two calls.
type doorbell interface {
	ring()
	silence()
}

// pipeBell rings while there is a byte in it. gnet's own task queue would allocate, and
// runs ahead of I/O for as long as it is refilled.
type pipeBell struct {
	readEnd, writeEnd int
	token             []byte
}

func openPipeBell() (pipeBell, error) {
	ends, err := descriptorPair(unix.Pipe)
	return pipeBell{readEnd: ends[0], writeEnd: ends[1], token: []byte{0}}, err
}

// An open pipe that holds at most one byte fails neither call.
func (b pipeBell) ring()    { _, _ = unix.Write(b.writeEnd, b.token) }
func (b pipeBell) silence() { _, _ = unix.Read(b.readEnd, b.token) }

func (b pipeBell) close() error { return errors.Join(unix.Close(b.readEnd), unix.Close(b.writeEnd)) }
