package stomp

import (
	"bytes"

	"github.com/leveretmq/leveret/internal/front"
)

// We speak RabbitMQ's STOMP. The headers of ActiveMQ's whose neglect would lose or misdeliver messages are honoured or refused here.

// delayOf returns a SEND's delay in milliseconds.
func delayOf(f *Frame) (delay int64, err error) {
	for i := range f.Headers {
		switch h := &f.Headers[i]; {
		case string(h.Name) == front.DelayHeader:
			delay, err = front.ParseDelay(bytes.TrimSpace(h.Value))
		case front.IsRepeatHeader(h.Name):
			err = front.CheckRepeat(h.Name, bytes.TrimSpace(h.Value))
		}
		if err != nil {
			return 0, invalidHeader("%s\n", err)
		}
	}
	return delay, nil
}

// checkActiveMQHeaders is for a SUBSCRIBE.
func checkActiveMQHeaders(f *Frame) error {
	_, named := f.Get("activemq.subscriptionName")
	_, selects := f.Get("activemq.selector")
	switch {
	case named && (!asksDurable(f) || f.flag("auto-delete", true)):
		return invalidHeader("'activemq.subscriptionName' is not supported by this broker; " +
			"for a durable subscription, send an 'id' with 'durable:true' and 'auto-delete:false'\n")
	case selects:
		return invalidHeader("'activemq.selector' is not supported by this broker; 'selector' is\n")
	case f.flag("browser", false):
		return invalidHeader("'browser' is not supported by this broker, and a subscription would take the messages\n")
	case f.flag("activemq.noLocal", false):
		return invalidHeader("'activemq.noLocal' is not supported by this broker\n")
	}
	return nil
}
