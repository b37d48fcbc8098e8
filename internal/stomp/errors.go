package stomp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// problem is what an ERROR frame says. As in RabbitMQ, the connection outlives most.
type problem struct {
	message, detail string
	subscription    string
	fatal           bool
	cause           error // for the log alone
}

func (p *problem) Error() string { return p.message + ": " + strings.TrimSpace(p.detail) }

func (p *problem) because(cause error) *problem {
	p.cause = cause
	return p
}

func problemf(message, format string, args ...any) *problem {
	return &problem{message: message, detail: fmt.Sprintf(format, args...)}
}

func fatalf(message, format string, args ...any) *problem {
	p := problemf(message, format, args...)
	p.fatal = true
	return p
}

func malformed(format string, args ...any) error { return fatalf("Malformed frame", format, args...) }

func invalidHeader(format string, args ...any) error {
	return problemf("Invalid header", format, args...)
}

// problemOf words the broker's refusals as RabbitMQ does. They end the connection.
func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if refusal, ok := errors.AsType[*amqperr.Error](err); ok {
		return &problem{message: strings.ToLower(refusal.Code.String()), detail: refusal.Error(), fatal: true, cause: refusal.Cause}
	}
	return &problem{message: "Processing error", detail: "Processing error", fatal: true, cause: err}
}

func codeOf(err error) frame.ReplyCode {
	if refusal, ok := errors.AsType[*amqperr.Error](err); ok {
		return refusal.Code
	}
	return 0
}

// appendError appends an ERROR frame. receipt is that of the frame at fault, or nil.
func appendError(out []byte, version Version, p *problem, receipt []byte) []byte {
	out = AppendHeader(append(out, "ERROR\n"...), version, "message", p.message)
	out = append(out, "content-type:text/plain\nversion:"+supportedVersions+"\n"...)
	if receipt != nil {
		out = AppendHeader(out, version, "receipt-id", receipt)
	}
	if p.subscription != "" {
		out = AppendHeader(out, version, "subscription", p.subscription)
	}
	return append(append(endHead(out, len(p.detail)), p.detail...), frameEnd...)
}
