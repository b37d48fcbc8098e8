package simcluster_test

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/openwire/codec"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

func dial(t *testing.T, n *simcluster.Node, port uint16) net.Conn {
	t.Helper()
	c, err := n.Dial(port)
	target.Must(t, err)
	target.Must(t, c.SetDeadline(time.Now().Add(target.Patience)))
	return c
}

func TestAStompClientReceivesFromAnotherNode(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[0], "q", quorum())
		c.Nodes[1].Open().Fill("q", "hello")
		socket := dial(t, c.Nodes[2], simcluster.STOMPPort)
		_, err := io.WriteString(socket, "CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest\n\n\x00SUBSCRIBE\nid:1\ndestination:/amq/queue/q\n\n\x00")
		target.Must(t, err)
		in := bufio.NewReader(socket)
		for _, want := range [][2]string{{"CONNECTED", ""}, {"MESSAGE", "hello"}} {
			frame, err := in.ReadString(0)
			if !strings.HasPrefix(strings.TrimSpace(frame), want[0]) || !strings.HasSuffix(frame, "\n\n"+want[1]+"\x00") {
				t.Fatalf("got %q, %v; want %q", frame, err, want)
			}
		}
	})
}

func TestAnOpenWireClientSendsToAnotherNode(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[0], "q", quorum())
		socket := dial(t, c.Nodes[1], simcluster.OpenWirePort)
		send := func(kind codec.Type, command codec.Command) {
			_, err := socket.Write(new(codec.Codec).Append(nil, codec.Header{Type: kind}, command))
			target.Must(t, err)
		}
		producer := codec.ID{Connection: []byte("c"), Session: 1, Value: 1}
		send(codec.TypeWireFormatInfo, &codec.WireFormatInfo{Version: codec.Version})
		send(codec.TypeConnectionInfo, &codec.ConnectionInfo{Connection: codec.ID{Connection: producer.Connection}, ClientID: []byte("c")})
		send(codec.TypeProducerInfo, &codec.ProducerInfo{Producer: producer})
		send(codec.TypeBytesMessage, &codec.Message{
			ID: codec.MessageID{Producer: producer, Sequence: 1}, Destination: codec.Destination{Type: codec.TypeQueue, Name: []byte("q")}, Content: []byte("hello"),
		})
		if got := c.Nodes[2].Open().Take("q", true); string(got.Body) != "hello" {
			t.Errorf("got %q", got.Body)
		}
	})
}
