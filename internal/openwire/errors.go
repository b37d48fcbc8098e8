package openwire

import (
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// class is a Java exception class. Clients for jakarta.jms translate these names.
type class string

const (
	jmsException       class = "javax.jms.JMSException"
	illegalState       class = "javax.jms.IllegalStateException"
	invalidClientID    class = "javax.jms.InvalidClientIDException"
	invalidDestination class = "javax.jms.InvalidDestinationException"
	invalidSelector    class = "javax.jms.InvalidSelectorException"
	messageFormat      class = "javax.jms.MessageFormatException"
	resourceAllocation class = "javax.jms.ResourceAllocationException"
	rolledBack         class = "javax.jms.TransactionRolledBackException"
	security           class = "java.lang.SecurityException"
)

// refusal is the failure of one command. The connection goes on.
type refusal struct {
	class class
	text  string
}

func (r *refusal) Error() string { return r.text }

func (c class) errorf(format string, args ...any) error {
	return &refusal{c, fmt.Sprintf(format, args...)}
}

var (
	errXA        = jmsException.errorf("XA transactions are not supported by this broker; use a transacted session")
	errForeignID = security.errorf("the id belongs to another connection")
)

func tooMany(what string) error {
	return resourceAllocation.errorf("a connection may have at most %d %s", maxObjects, what)
}

// maxExceptionText keeps a text, which may quote the client, within a string's 65,535 bytes in any encoding.
const maxExceptionText = 4 << 10

func exceptionOf(err error) codec.Exception {
	kind, text := jmsException, err.Error()
	if r, ok := errors.AsType[*refusal](err); ok {
		kind = r.class
	} else if e, ok := errors.AsType[*amqperr.Error](err); ok {
		text = e.Text
		switch e.Code {
		case frame.AccessRefused, frame.NotAllowed:
			kind = security
		case frame.NotFound, frame.ResourceLocked:
			kind = invalidDestination
		case frame.ResourceError:
			kind = resourceAllocation
		}
		if e.Cause == broker.ErrCommitRefused || err == broker.ErrBookingLapsed { //nolint:errorlint // a commit that took effect in part has it deeper down
			kind = rolledBack
		}
	}
	return codec.Exception{Class: []byte(kind), Message: codec.ToModified([]byte(text[:min(len(text), maxExceptionText)]))}
}
