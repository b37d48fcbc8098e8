package fuzz

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/control"
	"github.com/leveretmq/leveret/internal/mesh"
	"github.com/leveretmq/leveret/internal/node"
	"github.com/leveretmq/leveret/internal/wire"
)

// The depths at which FuzzClusterPort starts to send its bytes.
const (
	atSocket = iota
	atGreeting
	atGuest
	atRaftFrame
	atRaftStream
	atBrokerFrame
	atMember
	depths
)

// FuzzClusterPort checks that no bytes, from a stranger or from a member, make a node panic or keep a connection that has ended.
func FuzzClusterPort(f *testing.F) {
	f.Add(byte(atSocket), []byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add(byte(atGreeting), append([]byte{0, mesh.Version, 0, 2}, strings.Repeat("p", 32)+"\x08\x02"...))
	f.Add(byte(atGuest), []byte("POST /cluster/info HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n"))
	f.Add(byte(atGuest), []byte("POST /cluster/admit HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\n\x0a\x03c@d"))
	f.Add(byte(atMember), []byte("POST /cluster/member HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n\x08\x09"))
	for kind := range byte(24) {
		fields := numberFields(uint64(kind), 0, uint64(consensus.Replica(2, 1)), uint64(consensus.Replica(1, 1)), 1, 1, 1, 1)
		f.Add(byte(atRaftFrame), wire.AppendBytes(nil, 1, fields))
		f.Add(byte(atBrokerFrame), append([]byte{kind}, numberFields(1, 1, 0, 1, 1)...))
		f.Add(byte(atBrokerFrame), append([]byte{1}, numberFields(1, uint64(kind), 0, 1, 1, 1)...)) // a request of each op
	}
	f.Add(byte(atRaftStream), raftStream(numberFields(0, uint64(consensus.Replica(1, 1)))))

	address, port, member := startFounder(f)
	dials := [depths]func() (net.Conn, error){
		atSocket:      func() (net.Conn, error) { return net.Dial("tcp", address) },
		atGreeting:    func() (net.Conn, error) { return tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true}) },
		atGuest:       func() (net.Conn, error) { return port.DialGuest(context.Background(), address) },
		atRaftFrame:   func() (net.Conn, error) { return member.Dial(1, mesh.RaftFrames) },
		atRaftStream:  func() (net.Conn, error) { return member.Dial(1, mesh.RaftStreams) },
		atBrokerFrame: func() (net.Conn, error) { return member.Dial(1, mesh.Broker) },
		atMember:      func() (net.Conn, error) { return member.Dial(1, mesh.HTTP) },
	}
	f.Fuzz(func(t *testing.T, depth byte, data []byte) {
		depth %= depths
		c, err := dials[depth]()
		for deadline := time.Now().Add(time.Minute); err != nil; c, err = dials[depth]() {
			if time.Now().After(deadline) {
				t.Fatal(err)
			}
			time.Sleep(10 * time.Millisecond)
		}
		defer func() { _ = c.Close() }()
		if depth == atRaftFrame || depth == atBrokerFrame {
			data = append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
		}
		// The node may hang up at any point, so only a timeout is a fault.
		_ = c.SetDeadline(time.Now().Add(time.Minute))
		_, _ = c.Write(data)
		_ = c.(interface{ CloseWrite() error }).CloseWrite()
		if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the node kept the connection open")
		}
	})
}

// startFounder starts a node, and has it admit this process as its second member.
func startFounder(f *testing.F) (address string, port *mesh.Port, member *mesh.Mesh) {
	must := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	quiet, settings := slog.New(slog.DiscardHandler), config.Default()
	settings.DataDir, settings.FreePorts, settings.Loops, settings.NoSync, settings.Cluster.Cookie = f.TempDir(), true, 1, true, "secret"
	n, err := node.Start(node.Options{Config: settings, Logger: quiet})
	must(err)
	f.Cleanup(func() { _ = n.Stop() })
	address = n.Addr(control.Clustering).String()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	f.Cleanup(func() { _ = listener.Close() })
	port = mesh.NewPort(mesh.PortOptions{Name: "fuzzer@here", Cookie: func() ([]byte, error) { return []byte("secret"), nil }, Logger: quiet})
	response, err := (&http.Client{Transport: port.Transport()}).Post("http://"+address+"/cluster/admit", "", bytes.NewReader(wire.AppendString(nil, 1, "fuzzer@here")))
	must(err)
	body, err := io.ReadAll(response.Body)
	must(errors.Join(err, response.Body.Close()))
	admission := wire.NewReader(body)
	if !admission.Next() || admission.Field() != 1 {
		f.Fatalf("the admission %q does not begin with the cluster's id", body)
	}
	member = port.NewMesh(mesh.Options{
		Cluster: admission.String(), Node: 2, Address: listener.Addr().String(),
		Name: func(uint32) string { return "" }, Forgotten: func(uint32) bool { return false }, Changed: func(uint32) {}, OnForgotten: func() {},
	})
	member.Start()
	f.Cleanup(member.Close)
	go port.Serve(listener)
	member.SetPeers(map[uint32]string{1: address})
	return address, port, member
}
