package amqp

import (
	"errors"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

func TestUnfinishedMessagesShareOneLimit(t *testing.T) {
	c := &connection{assembling: maxAssembling - 10}
	first, second := &channel{conn: c}, &channel{conn: c}
	first.beginPartial(new(frame.BasicPublish))
	second.beginPartial(new(frame.BasicPublish))
	if err := errors.Join(first.keep(make([]byte, 6)), second.keep(make([]byte, 4))); err != nil {
		t.Fatalf("at the limit: %v", err)
	}
	var refusal *amqperr.Error
	if err := second.keep(make([]byte, 1)); !errors.As(err, &refusal) || refusal.Code != frame.ResourceError {
		t.Fatalf("over the limit: got %v", err)
	}
	first.dropPartial()
	if err := second.keep(make([]byte, 6)); err != nil {
		t.Fatalf("after another message has gone: %v", err)
	}
}
