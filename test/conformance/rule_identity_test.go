package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestUserIDMustBeTheLogin(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	uri, err := amqp.ParseURI(target.URL(t))
	target.Must(t, err)
	queue := ch.Queue(nil)
	ch.Send("", queue, amqp.Publishing{UserId: uri.Username, Body: []byte("own")})
	target.Must(t, ch.Publish("", queue, false, false, amqp.Publishing{UserId: "other", Body: []byte("forged")}))
	expectPrecondition(ch, "user_id property set to 'other' but authenticated user was '%s'", uri.Username)
	expectSame(t, "user-id", expectQueued(t, ch.Conn.Open(), queue, "own")[0].UserId, uri.Username)
}

func TestUpdateSecretKeepsTheConnection(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(nil)
	target.Must(t, ch.Conn.UpdateSecret("a password never expires, so this is unused", "refresh"))
	ch.Fill(queue, "m")
	expectQueued(t, target.Open(t), queue, "m")
}
