package broker

import (
	"errors"
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/store"
)

func TestConsumerLimit(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	definitions, err := catalog.Open(catalog.Options{})
	check(err)
	b, err := Open(Options{Catalog: definitions, Store: store.Options{Scratch: simdisk.New(simdisk.Options{}).Dir("scratch")}})
	check(err)
	defer func() { check(b.Close()) }()
	client, err := b.Operator("/")
	check(err)
	_, err = client.DeclareQueue(catalog.Queue{Name: "q"})
	check(err)
	s, w := client.NewSession(nil), b.NewWorker()
	s.consumers = map[string]*Consumer{}
	for i := range MaxConsumers - 1 { // real ones would only make the test slow
		s.consumers[strconv.Itoa(i)] = new(Consumer)
	}
	_, err = s.Consume(w, Subscription{Queue: "q"})
	check(err)
	var refusal *amqperr.Error
	_, err = s.Consume(w, Subscription{Queue: "q"})
	if !errors.As(err, &refusal) || refusal.Code != frame.NotAllowed {
		t.Fatalf("over the limit: got %v", err)
	}
}
