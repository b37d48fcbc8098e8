package consensus

import (
	"context"
	"errors"
	"io"
)

// Host holds a node's replicas.
type Host struct{}

// Group is this node's replica of a group.
type Group struct{}

// Open recovers the log.
func Open(Options) (*Host, error) { return nil, errors.ErrUnsupported }

func (*Host) Damaged() bool                                 { return false }
func (*Host) Receive(from uint32, frame []byte) error       { return errors.ErrUnsupported }
func (*Host) ServeStream(from uint32, c io.ReadWriteCloser) {}
func (*Host) SetReachable(node uint32, up bool)             {}
func (*Host) Close() error                                  { return errors.ErrUnsupported }
func (*Host) Err() error                                    { return errors.ErrUnsupported }
func (*Host) Start(GroupOptions) *Group                     { return nil }
func (*Host) Prune(keep func(group uint64) bool)            {}

func (*Group) Propose(reign uint64, data []byte)             {}
func (*Group) Submit(ctx context.Context, data []byte) error { return errors.ErrUnsupported }
func (*Group) Barrier(ctx context.Context) error             { return errors.ErrUnsupported }
func (*Group) Want(m Members)                                {}
func (*Group) Transfer(to ReplicaID)                         {}
func (*Group) Status() Status                                { return Status{} }
func (*Group) Stop()                                         {}
func (*Group) Drop()                                         {}
