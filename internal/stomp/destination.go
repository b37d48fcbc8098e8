package stomp

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
)

type destinationKind uint8

const (
	toQueue         destinationKind = iota // which is created on first use
	toExistingQueue                        // which is not
	toTopic
	toExchange
	toTempQueue
)

const (
	topicExchange    = "amq.topic"
	tempQueuePrefix  = "/temp-queue/"
	replyQueuePrefix = "/reply-queue/"
)

var topicExchangeName = []byte(topicExchange)

// destination borrows its frame. For a queue, the exchange is the default one and the key is its name.
type destination struct {
	kind          destinationKind
	exchange, key []byte
}

var destinationForms = [...]struct {
	prefix, title string
	kind          destinationKind
}{
	{"/queue", "queue", toQueue}, {"/topic", "topic", toTopic}, {"/exchange", "exchange", toExchange},
	{"/amq/queue", "amqqueue", toExistingQueue}, {"/reply-queue", "reply_queue", toExistingQueue}, {"/temp-queue", "temp_queue", toTempQueue},
}

func destinationOf(f *Frame) (destination, error) {
	header, ok := f.Get("destination")
	if !ok {
		return destination{}, problemf("Missing destination", "%q must include a 'destination' header\n", f.Command)
	}
	d, err := parseDestination(header)
	switch {
	case err != nil:
	case d.kind == toTempQueue:
		err = problemf("Invalid destination", "'%s' is not a valid destination for '%s'\n", header, f.Command)
	case !isName(d.exchange) || !isName(d.key):
		err = problemf("Invalid destination", "A name in a destination must be UTF-8, and at most %d bytes\n", math.MaxUint8)
	}
	return d, err
}

func isName(name []byte) bool { return len(name) <= math.MaxUint8 && utf8.Valid(name) }

func parseDestination(header []byte) (destination, error) {
	if len(header) > 0 && header[0] != '/' {
		return destination{kind: toQueue, key: unescapeName(header)}, nil
	}
	for _, form := range &destinationForms {
		rest, ok := bytes.CutPrefix(header, []byte(form.prefix))
		if !ok || len(rest) > 0 && rest[0] != '/' {
			continue
		}
		name := rest[min(len(rest), 1):]
		first, second, split := bytes.Cut(name, []byte("/"))
		switch {
		case form.prefix == "/reply-queue" && len(name) > 0: // we wrote it, unescaped
			return destination{kind: form.kind, key: name}, nil
		case len(first) == 0 || split && (form.kind != toExchange || bytes.Contains(second, []byte("/"))):
			return destination{}, problemf("Invalid destination", "'%s' is not a valid %s destination\n", rest, form.title)
		case form.kind == toExchange:
			return destination{toExchange, unescapeName(first), unescapeName(second)}, nil
		case form.kind == toTopic:
			return destination{toTopic, topicExchangeName, unescapeName(name)}, nil
		}
		return destination{kind: form.kind, key: unescapeName(name)}, nil
	}
	return destination{}, problemf("Unknown destination", "'%s' is not a valid destination.\n"+
		"Valid destination types are: /temp-queue, /exchange, /topic, /queue, /amq/queue, /reply-queue/.\n", header)
}

// unescapeName knows only %2F, as RabbitMQ does, although both write more.
func unescapeName(name []byte) []byte {
	if bytes.IndexByte(name, '%') < 0 {
		return name
	}
	return bytes.ReplaceAll(name, []byte("%2F"), []byte("/"))
}

// appendDestination says where a message was sent.
func appendDestination(out, exchange, key []byte) []byte {
	switch string(exchange) {
	case "":
		out = append(out, "/queue"...)
	case topicExchange:
		out = append(out, "/topic"...)
	default:
		out = appendName(append(out, "/exchange"...), exchange)
		if len(key) == 0 {
			return out
		}
	}
	return appendName(out, key)
}

func appendName(out, name []byte) []byte {
	out = append(out, '/')
	for _, b := range name {
		if b == '/' || b == '%' || b < ' ' || b >= utf8.RuneSelf {
			out = fmt.Appendf(out, "%%%02X", b)
		} else {
			out = append(out, b)
		}
	}
	return out
}

func asksDurable(f *Frame) bool { return f.flag("durable", false) || f.flag("persistent", false) }

// queueFor returns the queue that a frame asks for, with RabbitMQ's defaults for each kind of destination.
func queueFor(d destination, f *Frame) (def catalog.Queue, err error) {
	if d.kind == toQueue {
		// On SEND, persistent is about the message.
		def.Name, def.Durable = string(d.key), f.flag("durable", string(f.Command) == "SEND" || f.flag("persistent", true))
		def.AutoDelete, def.Exclusive = !def.Durable, !def.Durable
	} else {
		def.Durable, def.AutoDelete, def.Exclusive = asksDurable(f), true, d.kind == toExchange
		def.Name, err = subscriptionQueue(d, f)
		if err != nil {
			return def, err
		}
	}
	def.AutoDelete, def.Exclusive = f.flag("auto-delete", def.AutoDelete), f.flag("exclusive", def.Exclusive)
	def.Arguments, err = argumentsOf(f, queueArguments)
	return def, err
}

const subscriptionPrefix = "stomp-subscription-"

// subscriptionQueue names a durable subscription's queue as RabbitMQ does, so
// that imported definitions still fit: by the digest of an Erlang pair of strings.
func subscriptionQueue(d destination, f *Frame) (string, error) {
	if name, ok := f.Get("x-queue-name"); ok {
		if len(name) == 0 || !isName(name) {
			return "", invalidHeader("'x-queue-name' must be UTF-8, and 1 to %d bytes\n", math.MaxUint8)
		}
		return string(name), nil
	}
	if !asksDurable(f) {
		return broker.UniqueName(subscriptionPrefix), nil
	}
	id, _ := f.Get("id")
	term := []byte("\x83h\x02")
	for _, part := range [][]byte{d.key, id} {
		term = append(binary.BigEndian.AppendUint16(append(term, 'k'), uint16(len(part))), part...)
	}
	digest := md5.Sum(term)
	return subscriptionPrefix + base64.RawURLEncoding.EncodeToString(digest[:]), nil
}

// The headers that become arguments, and whether each is a number.
var (
	queueArguments = map[string]bool{
		"x-dead-letter-exchange": false, "x-dead-letter-routing-key": false, "x-queue-type": false,
		"x-expires": true, "x-message-ttl": true, "x-max-length": true, "x-max-length-bytes": true, "x-max-priority": true,
	}
	consumerArguments = map[string]bool{"x-priority": true}
)

func argumentsOf(f *Frame, known map[string]bool) (arguments frame.Table, err error) {
	for _, h := range f.Headers {
		numeric, ok := known[string(h.Name)]
		if !ok {
			continue
		}
		value := frame.String(string(h.Value))
		if numeric {
			n, err := strconv.ParseInt(strings.TrimSpace(string(h.Value)), 10, 64)
			if err != nil {
				return nil, invalidHeader("'%s' must be a whole number\n", h.Name)
			}
			value = frame.Long(n)
		}
		arguments = frame.AppendField(arguments, string(h.Name), value)
	}
	return arguments, nil
}
