package remote

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// later stands for what a later release might add to any message.
func later(b []byte) []byte { return wire.AppendString(wire.AppendUint(b, 100, 7), 101, "new") }

func TestRecordsSurviveAmongUnknownFields(t *testing.T) {
	id := message.ID{Position: index.Position{Seq: 1, Arrival: 2}, Fingerprint: math.MaxUint64}
	m := message.Message{Format: 9, Exchange: []byte("x"), RoutingKey: []byte("k"), Properties: []byte("p"), Body: []byte("b"), Annotations: []byte("a")}
	report := Report{ID: 1, Lags: []Lag{{1, 0}, {2, 5}}, Stats: queue.Stats{
		Depth:  queue.Depth{Ready: index.Totals{Count: 2, Bytes: 3}, Unacked: index.Totals{Count: 4, Bytes: 5}},
		Paused: true, Memory: 6, Consumers: 7, ActiveConsumers: 8, ExclusiveConsumer: "e", SingleActiveConsumer: "s", Enqueued: 9,
		Counts: queue.Counts{1, 2, 3, 4, 5, 6, 7, 8},
	}}
	for _, sent := range []wire.Record{
		&request{1, opGet, 3, 4, 5, 6, []byte("7"), 8},
		&reply{1, failure{2, frame.NotFound, "4"}, []byte("5")},
		&published{1, failure{text: "2"}, []refusal{{}, {3, 4, true, failure{kind: 5}}}, []uint64{6, 7}},
		&leader{1, 2, 3, true, true},
		&hello{1},
		&departure{1, causeCutOff},
		&resumeArguments{1, true, 3, []uint64{0, 5, 6}, []resumedConsumer{{7, subscribeArguments{tag: "8"}, true, []uint64{9}, []uint64{math.MaxUint64}, []uint64{10}}}, 7},
		&resumeResult{[]resumedResult{{1, 2, failure{kind: 3}}}},
		&bookArguments{1, []uint64{2, 0}},
		&amount{-1},
		&subscribeArguments{"1", "2", []byte("3"), true, true, true, true, 8, 9, 10},
		&getResult{[]byte("1"), 2, 3},
		&drainedResult{true, 2},
		&deleteArguments{IfUnused: true, IfEmpty: true},
		&statusResult{1, 2, 3},
		&browseArguments{id, 2, -1},
		&browseResult{[]queue.Listed{{Message: m, ID: id, Size: 1, Ready: true, Redelivered: true, Returns: 2}}, true},
		&transferArguments{"1", queue.Selection{IDs: []message.ID{{}, id}, Limit: 2}, true},
		&transferResult{1, 2},
		&reportsResult{[]Report{{}, report}},
	} {
		got := reflect.New(reflect.TypeOf(sent).Elem()).Interface().(wire.Record)
		if err := wire.Decode(later(wire.Encode(later(nil), sent)), got.Fields); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %+v, and got %+v and %v", sent, got, err)
		}
	}
}

func TestAnEmptyListOfIDsPicksNoMessage(t *testing.T) {
	var got transferArguments
	if err := wire.Decode(wire.Encode(nil, &transferArguments{byID: true}), got.Fields); err != nil || got.selection().IDs == nil {
		t.Errorf("it picks every message, or fails with %v", err)
	}
}

func TestAFailureOfAnUnknownKindIsStillAFailure(t *testing.T) {
	want := &amqperr.Error{Code: frame.NotFound, Text: "why"}
	if got := (failure{200, want.Code, want.Text}).err(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
	for _, known := range []error{nil, queue.ErrNotServing, queue.ErrDeleting, queue.ErrUnknownOutcome, broker.ErrUnreachable, broker.ErrTakenBack} {
		if got := failureOf(known).err(); !errors.Is(got, known) {
			t.Errorf("%v comes back as %v", known, got)
		}
	}
}
