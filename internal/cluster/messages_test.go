package cluster

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/internal/wire"
)

func expectToSurvive[M any, P record[M]](t *testing.T, want M) {
	t.Helper()
	unknown := wire.AppendString(wire.AppendUint(nil, 100, 7), 101, "later")
	encoded := slices.Concat(unknown, wire.Encode(nil, P(&want)), unknown)
	if got, err := readMessage[M, P](bytes.NewReader(encoded)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if _, err := readMessage[M, P](bytes.NewReader(encoded[:len(encoded)-1])); err == nil {
		t.Errorf("a %T that is cut short was accepted", want)
	}
}

func TestMessagesSurviveAmongALaterVersionsFields(t *testing.T) {
	expectToSurvive(t, noFields{})
	expectToSurvive(t, nodeInfo{Name: "a@b", Cluster: "c", Running: true, Blank: true})
	expectToSurvive(t, joinRequest{Name: "a@b", Address: "b:1", RAM: true})
	expectToSurvive(t, joinResponse{Cluster: "c", Node: 3, Peers: map[uint32]string{1: "a:1", 2: ""}})
	expectToSurvive(t, memberUpdate{Node: 1, Instance: 2, Name: "a@b", Address: "b:1", Gateway: true})
}
