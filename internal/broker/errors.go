package broker

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/leveretmq/leveret/frame"
)

// Error is a refusal, with RabbitMQ's code and wording, which frameworks search.
type Error struct {
	Code frame.ReplyCode
	Text string // sent to the client, so no paths or secrets
	// Cause is for the log alone.
	Cause error
}

func (e *Error) Error() string { return e.Code.String() + " - " + e.Text }
func (e *Error) Unwrap() error { return e.Cause }

// Errorf returns an *Error.
func Errorf(code frame.ReplyCode, format string, args ...any) error {
	return &Error{Code: code, Text: fmt.Sprintf(format, args...)}
}

func preconditionf(format string, args ...any) error {
	return Errorf(frame.PreconditionFailed, format, args...)
}

// storageError keeps file names away from clients.
func storageError(err error) error {
	var errno syscall.Errno
	switch {
	case err == nil:
		return nil
	case errors.As(err, &errno) && errno != syscall.EIO:
		return &Error{Code: frame.ResourceError, Text: "cannot store: " + errno.Error(), Cause: err}
	}
	return &Error{Code: frame.InternalError, Text: "storage has failed; see the broker's log", Cause: err}
}

// resource names a queue or an exchange in messages.
type resource struct{ kind, name, vhost string }

func (r resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.kind, r.name, r.vhost)
}

func (r resource) notFound() error { return Errorf(frame.NotFound, "no %s", r) }

func (r resource) reserved() error {
	return Errorf(frame.AccessRefused, "%s name '%s' contains reserved prefix 'amq.*'", r.kind, r.name)
}

func (r resource) inequivalent(key string, received, current any) error {
	return preconditionf("inequivalent arg '%s' for %s: received '%v' but current is '%v'", key, r, received, current)
}

var errDefaultExchange = Errorf(frame.AccessRefused, "operation not permitted on the default exchange")
