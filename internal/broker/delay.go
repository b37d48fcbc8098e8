package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
)

func delayedRoutingType(arguments frame.Table) (string, error) {
	v, _ := arguments.Get("x-delayed-type")
	switch {
	case v.Kind != 'S':
		return "", amqperr.Preconditionf("Invalid argument, 'x-delayed-type' must be an existing exchange type")
	case string(v.Data) == delayedType:
		return "", amqperr.Preconditionf("Invalid argument, 'x-delayed-message' can't be used for 'x-delayed-type'")
	}
	return string(v.Data), nil
}

// sendDelayed stages a message whose delay is over. Its x-delay is negated, as
// the plugin does, which also keeps it from being held again.
func (w *Worker) sendDelayed(held *Queue, p *message.Publishing, letter doomed) {
	if p.Reopen() != nil {
		return
	}
	p.EndDelay()
	w.route.enter(held.vhost)
	defer w.route.leave()
	w.route.find(held.releaseTo, p, w.now)
	w.route.keep(letter.isOwedTo)
	if len(w.route.queues) > 0 {
		w.stage(p)
	}
}

const delayedType = "x-delayed-message"
