package admin

import (
	"errors"
	"math"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// Besides these and Denied, an operation fails with a *broker.Error.
var (
	// ErrLogin means that the name or password is wrong, or that the user may not log in from there.
	ErrLogin = errors.New("login failed")
	// ErrNotFound means that the thing asked for does not exist.
	ErrNotFound = errors.New("not found")
	// ErrExists is the refusal of a Put with MustBeNew.
	ErrExists = errors.New("it already exists")
	// ErrAbsent is the refusal of a Put with MustExist.
	ErrAbsent = errors.New("it does not exist")
)

// Denied says which role or access an actor lacks, in RabbitMQ's words.
type Denied string

func (d Denied) Error() string { return string(d) }

const (
	deniedVHost  Denied = "User not authorised to access virtual host"
	deniedObject Denied = "User not authorised to access object"
)

var errNoVHost = amqperr.Errorf(frame.NotFound, "vhost_not_found")

// Invalidf returns the error for a request that is wrong in itself.
func Invalidf(format string, args ...any) error {
	return amqperr.Errorf(frame.PreconditionFailed, format, args...)
}

// checkShort refuses what AMQP could not carry as a short string.
func checkShort(what, text string) error {
	if len(text) > math.MaxUint8 {
		return Invalidf("the %s %.20q... is longer than 255 bytes", what, text)
	}
	return nil
}

// orNotFound replaces the broker's own wording for a thing that is missing.
func orNotFound(err error) error {
	if refusal, ok := errors.AsType[*amqperr.Error](err); ok && refusal.Code == frame.NotFound {
		return ErrNotFound
	}
	return err
}

// Condition says whether a Put may create, change or both.
type Condition uint8

// The conditions.
const (
	Either Condition = iota
	MustBeNew
	MustExist
)

func (c Condition) check(exists bool) error {
	switch {
	case c == MustBeNew && exists:
		return ErrExists
	case c == MustExist && !exists:
		return ErrAbsent
	}
	return nil
}
