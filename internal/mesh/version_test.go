package mesh

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/internal/wire"
)

// unknownFields are what a later version might add to any message.
var unknownFields = wire.AppendString(wire.AppendUint(nil, 100, 7), 101, "later")

func speaking(lowest, highest uint32) func(*PortOptions) {
	return func(o *PortOptions) { o.Versions = Versions{lowest, highest} }
}

func TestNodesAgreeOnTheHighestCommonVersion(t *testing.T) {
	t.Parallel()
	old := startNode(t, 1, "c", "secret", speaking(2, 2))
	newer, newest := startNode(t, 2, "c", "secret", speaking(2, 3)), startNode(t, 3, "c", "secret", speaking(2, 4))
	newer.SetPeers(map[uint32]string{1: old.address, 3: newest.address})
	eventually(t, "the heartbeats", func() bool { return old.State(2).Up && newest.State(2).Up && newer.State(1).Up && newer.State(3).Up })
	for _, pair := range []struct {
		from     *testNode
		to, want uint32
	}{{old, 2, 2}, {newer, 1, 2}, {newer, 3, 3}, {newest, 2, 3}} {
		c, err := pair.from.Dial(pair.to, Broker)
		must(t, err)
		link := NewLink(c)
		if state := pair.from.State(pair.to); link.Version() != pair.want || state.Version != pair.want {
			t.Errorf("towards node %d the link has version %d and the state %d, want %d", pair.to, link.Version(), state.Version, pair.want)
		}
		link.Drain()
	}
	if all, upgraded := newer.CommonVersion(1, 2, 3), newer.CommonVersion(2, 3); all != 2 || upgraded != 3 {
		t.Errorf("all nodes have version %d in common, and the upgraded ones %d", all, upgraded)
	}
	newest.Close()
	eventually(t, "a node that is down to count as the lowest version", func() bool { return newer.CommonVersion(2, 3) == 2 })
}

func TestDisjointVersionsAreRefusedOnBothSides(t *testing.T) {
	t.Parallel()
	for _, olderDials := range []bool{true, false} {
		older, newer := startNode(t, 1, "c", "secret", speaking(2, 3)), startNode(t, 2, "c", "secret", speaking(4, 5))
		if olderDials {
			older.SetPeers(map[uint32]string{2: newer.address})
		} else {
			newer.SetPeers(map[uint32]string{1: older.address})
		}
		older.awaitLog(t, "speaks versions 4 to 5 of the cluster protocol, and this one versions 2 to 3")
		newer.awaitLog(t, "speaks versions 2 to 3 of the cluster protocol, and this one versions 4 to 5")
		if older.State(2).Up || newer.State(1).Up {
			t.Error("a node with no version in common is up")
		}
	}
}

// The first release reads the version at the head of a greeting, and refuses any but 1.
func TestTheFirstReleaseIsRefusedBothWays(t *testing.T) {
	t.Parallel()
	const refusal = "speaks version 1 of the cluster protocol"
	theirs := newGreeting(1, make([]byte, 32), []byte(`{"Service":1}`))
	exchange := func(c *tls.Conn) {
		defer func() { _ = c.Close() }()
		_, _ = c.Write(theirs)
		var version uint16
		if err := binary.Read(c, binary.BigEndian, &version); err != nil || version != MinVersion {
			t.Errorf("the old node was told version %d, %v", version, err)
		}
		_, _ = io.Copy(io.Discard, c)
	}
	n := startNode(t, 1, "c", "secret")
	c, err := tls.Dial("tcp", n.address, &tls.Config{InsecureSkipVerify: true})
	must(t, err)
	exchange(c)
	n.awaitLog(t, refusal)

	listener, visited := listen(t), make(chan error, 1)
	go func() {
		_, err := n.port.DialGuest(t.Context(), listener.Addr().String())
		visited <- err
	}()
	config, err := newServerTLS()
	must(t, err)
	raw, err := listener.Accept()
	must(t, err)
	exchange(tls.Server(raw, config))
	if err := <-visited; err == nil || !strings.Contains(err.Error(), refusal) {
		t.Errorf("the visit ended with %v", err)
	}
}

func TestALaterVersionsFieldsAndServicesDoNoHarm(t *testing.T) {
	t.Parallel()
	n, later := startNode(t, 1, "c", "secret"), startNode(t, 2, "c", "secret", speaking(2, 3))
	raw, err := net.Dial("tcp", n.address)
	must(t, err)
	defer func() { _ = raw.Close() }()
	s, err := later.port.secure(raw, tls.Client, &tls.Config{InsecureSkipVerify: true})
	must(t, err)
	hello := later.hello(1, heartbeat)
	hello.versions = Versions{2, 3}
	body := slices.Concat(unknownFields, hello.encode(), unknownFields)
	_, err = s.Write(newGreeting(2, s.proof(dialler, body), body))
	must(t, err)
	if reply, err := s.receive(acceptor); err != nil || reply.refusal.Text != "" || reply.versions != (Versions{MinVersion, Version}) {
		t.Fatalf("the reply is %+v, %v", reply, err)
	}

	eventually(t, "the heartbeats", func() bool { return later.State(1).Up && n.State(2).Up })
	c, err := later.Dial(1, Broker)
	must(t, err)
	link := NewLink(c)
	defer link.Drain()
	_, err = later.Dial(1, 256+Broker)
	if _, refused := errors.AsType[*Refusal](err); !refused || !strings.Contains(err.Error(), "has no service 261") {
		t.Errorf("an unknown service gave %v", err)
	}
	link.Send([][]byte{[]byte("still here")}, func() {})
	if echo, err := link.Receive(); string(echo) != "still here" {
		t.Errorf("the other connection gave %q, %v", echo, err)
	}
}

func TestHeartbeatsAreReadHoweverTheyAreSplit(t *testing.T) {
	extended := slices.Concat(unknownFields, wire.AppendUint(nil, fieldFlags, 1<<20|5), bytes.Repeat(unknownFields, 20))
	stream := slices.Concat(beat{flags: 200}.encode(), binary.AppendUvarint(nil, uint64(len(extended))), extended, beat{}.encode())
	for size := 1; size <= len(stream); size++ {
		var in, received []byte
		for piece := range slices.Chunk(stream, size) {
			var err error
			in, err = parseHeartbeats(append(in, piece...), func(b beat) { received = append(received, b.flags) })
			must(t, err)
		}
		if !bytes.Equal(received, []byte{200, 5, 0}) || len(in) > 0 {
			t.Fatalf("pieces of %d bytes gave the flags %v, and left %x", size, received, in)
		}
	}
	for _, bad := range [][]byte{binary.AppendUvarint(nil, maxHeartbeat-1), bytes.Repeat([]byte{0xff}, 11), {1, 0x80}} {
		if _, err := parseHeartbeats(bad, func(beat) {}); err == nil {
			t.Errorf("%x was accepted", bad)
		}
	}
}
