package fuzz

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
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
)

// The depths at which FuzzClusterPort starts to send its bytes.
const (
	atSocket = iota
	atGreeting
	atGuest
	atRaftFrame
	atRaftStream
	atBrokerFrame
	depths
)

// FuzzClusterPort checks that no bytes, from a stranger or from a member, make a node panic or keep a connection that has ended.
func FuzzClusterPort(f *testing.F) {
	f.Add(byte(atSocket), []byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add(byte(atGreeting), append([]byte{0, mesh.Version, 0, 2}, strings.Repeat("p", 32)+"{}"...))
	f.Add(byte(atGuest), []byte("POST /cluster/card HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}"))
	f.Add(byte(atGuest), []byte("POST /cluster/admit HTTP/1.1\r\nHost: a\r\nContent-Length: 14\r\n\r\n{\"Name\":\"c@d\"}"))
	for kind := range byte(24) {
		raftMessage := []byte{1, kind, 0}
		for _, number := range []uint64{uint64(consensus.Replica(2, 1)), uint64(consensus.Replica(1, 1)), 1, 1, 1, 1, 0, 0, 0, 0} {
			raftMessage = binary.AppendUvarint(raftMessage, number)
		}
		f.Add(byte(atRaftFrame), raftMessage)
		f.Add(byte(atBrokerFrame), []byte{kind, 1, 1, 1, 0, 0, 0, 0})
	}
	f.Add(byte(atRaftStream), []byte{1, 0, 0, 0, 0})

	address, port, member := startFounder(f)
	dials := [depths]func() (net.Conn, error){
		atSocket:      func() (net.Conn, error) { return net.Dial("tcp", address) },
		atGreeting:    func() (net.Conn, error) { return tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true}) },
		atGuest:       func() (net.Conn, error) { return port.Visit(context.Background(), address) },
		atRaftFrame:   func() (net.Conn, error) { return member.Dial(1, mesh.RaftFrames) },
		atRaftStream:  func() (net.Conn, error) { return member.Dial(1, mesh.RaftStreams) },
		atBrokerFrame: func() (net.Conn, error) { return member.Dial(1, mesh.Broker) },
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
	response, err := (&http.Client{Transport: port.Transport()}).Post("http://"+address+"/cluster/admit", "", strings.NewReader(`{"Name":"fuzzer@here"}`))
	must(err)
	var admission struct{ Cluster string }
	must(errors.Join(json.NewDecoder(response.Body).Decode(&admission), response.Body.Close()))
	member = port.NewMesh(mesh.Options{
		Cluster: admission.Cluster, Node: 2, Address: listener.Addr().String(),
		Name: func(uint32) string { return "" }, Forgotten: func(uint32) bool { return false }, Changed: func(uint32) {}, Expelled: func() {},
	})
	member.Start()
	f.Cleanup(member.Close)
	go port.Serve(listener)
	member.SetPeers(map[uint32]string{1: address})
	return address, port, member
}
