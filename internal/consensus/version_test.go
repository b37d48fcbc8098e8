package consensus

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/wire"
)

var unknownFields = wire.AppendString(wire.AppendUint(nil, 100, 7), 101, "later")

// extended returns the frame as a later version might send it: with unknown fields at every level,
// a message of an unknown type, and one with an unknown type of entry.
func extended(frame []byte) []byte {
	var f framer
	f.add(1, &pb.Message{Type: pb.MessageType(200).Enum(), Entries: []*pb.Entry{newEntry(1, 1, entryProposed, []byte("x"))}})
	f.add(1, &pb.Message{Type: pb.MsgApp.Enum(), Entries: []*pb.Entry{newEntry(1, 1, 200, []byte("x"))}})
	later := bytes.Join(f.frame(), nil)
	for r := wire.NewReader(frame); r.Next(); {
		later = wire.AppendBytes(later, r.Field(), slices.Concat(unknownFields, r.Bytes(), unknownFields))
		later = append(later, unknownFields...)
	}
	return later
}

func TestSchedulesPassWithANodeOfALaterVersion(t *testing.T) {
	tally := explore(t, 20, func(seed uint64, prepare ...func(*sim)) *sim {
		return schedule(seed, newLedger, append(prepare, func(s *sim) { s.laterNode = 1 })...)
	})
	if tally["extended"] == 0 || tally["submitted"] == 0 {
		t.Errorf("too little happened: %v", tally)
	}
}

func TestWhatALaterVersionAddsToAFrameIsPassedOver(t *testing.T) {
	var f framer
	f.add(9, &pb.Message{
		Type: pb.MsgApp.Enum(), From: new(uint64(trio[1])), To: new(uint64(trio[0])), Term: new(uint64(3)), LogTerm: new(uint64(2)), Index: new(uint64(7)),
		Entries: []*pb.Entry{newEntry(8, 3, pb.EntryNormal, nil), newEntry(9, 3, entryProposed, make([]byte, 300))},
	})
	frame := bytes.Join(f.frame(), nil)
	parsed, err := parseFrame(2, 1, extended(frame))
	messages := parsed.messages
	if err != nil || len(messages) != 1 {
		t.Fatalf("got %v, %v", messages, err)
	}
	f = framer{}
	f.add(messages[0].group, messages[0].Message)
	if again := bytes.Join(f.frame(), nil); !bytes.Equal(again, frame) {
		t.Errorf("the message has changed to %v", messages[0])
	}
}

func TestWhatALaterVersionAddsToAStreamHeaderIsPassedOver(t *testing.T) {
	want := snapshotRequest{group: 1, source: trio[1], index: 3}
	var stream bytes.Buffer
	err := writeStream(&stream, append(want.encode(), unknownFields...), func(w io.Writer) error {
		_, err := io.WriteString(w, "have")
		return err
	})
	in := &chunkReader{from: &stream}
	header, headerErr := readStreamHeader(in)
	got, parseErr := parseSnapshotRequest(header)
	rest, restErr := io.ReadAll(in)
	err = errors.Join(err, headerErr, parseErr, restErr)
	if err != nil || got != want || string(rest) != "have" {
		t.Errorf("got %+v and %q, %v", got, rest, err)
	}
}
