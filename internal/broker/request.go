package broker

import (
	"errors"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// op is what one node asks of another. Publishes, deliveries and verdicts have frames of their own.
type op uint8

const (
	// These are for a feed, and are carried out in the order of the link.
	opSubscribe op = iota + 1
	opCancel
	opGrant
	opShare
	opClose

	// These may wait, so each has a goroutine.
	opGet
	opStarving
	opRead
	opPurge
	opDelete
	opDrop
	opMove
	opReplay

	// These too, and it does no harm to carry them out twice.
	opStatus
	opCount
	opBrowse
	opMessage
	opHandOver
	opFigures
	opCatchUp
)

func (o op) repeatable() bool { return o >= opStatus }

// request has the fields of every op.
type request struct {
	ID uint64 // zero if no reply is wanted
	Op op
	// Progress is that of the sender's definitions. It tells a queue that is unknown yet from one that has been deleted.
	Progress    uint64
	Queue, Feed uint64

	// Tap numbers a consumer within its feed. Seen is the last delivery tag that the sender has dealt with.
	Tap, Seen uint64
	Shared    int64

	Tag, Selector, Target                   string
	AutoAck, Exclusive, Preferred, Credited bool
	Arguments                               frame.Table
	Prefetch, Count, MaxBody                int

	IfUnused, IfEmpty, Use bool
	Message                MessageID
	Which                  Selection
	Picked                 bool // Which.IDs is not nil
	Node                   uint32
}

// reply has the results of every op.
type reply struct {
	ID      uint64
	Failure failure

	Status      QueueStatus
	Count       int
	Starving    bool
	LastTag     uint64
	Delivery    []byte // as in a frame of them
	Page        []QueuedMessage
	More        bool // follows the Page
	Message     QueuedMessage
	Transferred Transferred
	Figures     []queueFigures
}

// failure is an error on its way to another node.
type failure struct {
	Kind uint8
	Code frame.ReplyCode
	Text string
}

const (
	failedNot = iota
	failedMoved
	failedGone
	failedLost
	failedOtherwise
)

func failureOf(err error) failure {
	var known *amqperr.Error
	switch {
	case err == nil:
		return failure{}
	case errors.Is(err, errMoved):
		return failure{Kind: failedMoved}
	case errors.Is(err, errAgain):
		return failure{Kind: failedGone}
	case errors.Is(err, errUnsure):
		return failure{Kind: failedLost}
	case errors.As(err, &known):
		return failure{failedOtherwise, known.Code, known.Text}
	}
	return failureOf(amqperr.Storage(err))
}

func (f failure) err() error {
	switch f.Kind {
	case failedNot:
		return nil
	case failedMoved:
		return errMoved
	case failedGone:
		return errAgain
	case failedLost:
		return errUnsure
	}
	return &amqperr.Error{Code: f.Code, Text: f.Text}
}

func (f failure) appendTo(b []byte) []byte {
	b = append(b, f.Kind)
	if f.Kind == failedOtherwise {
		b = append(appendNumbers(b, uint64(f.Code), uint64(len(f.Text))), f.Text...)
	}
	return b
}

func (f *fields) failure() error {
	read := failure{Kind: uint8(f.upTo(failedOtherwise))}
	if read.Kind == failedOtherwise {
		read.Code, read.Text = frame.ReplyCode(f.number()), string(f.bytes())
	}
	return read.err()
}
