package frame

import "strconv"

// ReplyCode gives the reason for a close or a returned message.
type ReplyCode uint16

// The reply codes.
const (
	ReplySuccess       ReplyCode = 200
	contentTooLarge    ReplyCode = 311
	NoRoute            ReplyCode = 312
	noConsumers        ReplyCode = 313
	ConnectionForced   ReplyCode = 320
	invalidPath        ReplyCode = 402
	AccessRefused      ReplyCode = 403
	NotFound           ReplyCode = 404
	ResourceLocked     ReplyCode = 405
	PreconditionFailed ReplyCode = 406
	FrameError         ReplyCode = 501
	SyntaxError        ReplyCode = 502
	CommandInvalid     ReplyCode = 503
	ChannelError       ReplyCode = 504
	UnexpectedFrame    ReplyCode = 505
	ResourceError      ReplyCode = 506
	NotAllowed         ReplyCode = 530
	NotImplemented     ReplyCode = 540
	InternalError      ReplyCode = 541
)

var replyNames = map[ReplyCode]string{
	ReplySuccess:       "REPLY_SUCCESS",
	contentTooLarge:    "CONTENT_TOO_LARGE",
	NoRoute:            "NO_ROUTE",
	noConsumers:        "NO_CONSUMERS",
	ConnectionForced:   "CONNECTION_FORCED",
	invalidPath:        "INVALID_PATH",
	AccessRefused:      "ACCESS_REFUSED",
	NotFound:           "NOT_FOUND",
	ResourceLocked:     "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED",
	FrameError:         "FRAME_ERROR",
	SyntaxError:        "SYNTAX_ERROR",
	CommandInvalid:     "COMMAND_INVALID",
	ChannelError:       "CHANNEL_ERROR",
	UnexpectedFrame:    "UNEXPECTED_FRAME",
	ResourceError:      "RESOURCE_ERROR",
	NotAllowed:         "NOT_ALLOWED",
	NotImplemented:     "NOT_IMPLEMENTED",
	InternalError:      "INTERNAL_ERROR",
}

// String returns the name that starts a reply text, such as "NOT_FOUND", or the
// number if the code is unknown.
func (c ReplyCode) String() string {
	if name, ok := replyNames[c]; ok {
		return name
	}
	return strconv.Itoa(int(c))
}

// Hard reports whether the code closes the connection and not just a channel.
func (c ReplyCode) Hard() bool {
	return c == ConnectionForced || c == invalidPath || c >= FrameError
}
