package mesh

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWrongCookieIsLoggedOnBothSides(t *testing.T) {
	t.Parallel()
	first, second := startNode(t, 1, "c", "secret"), startNode(t, 2, "c", "other")
	second.SetPeers(map[uint32]string{1: first.address})
	first.awaitLog(t, "wrong cookie")
	second.awaitLog(t, "wrong cookie")
	if _, err := second.port.DialGuest(t.Context(), first.address); !errors.Is(err, ErrWrongCookie) {
		t.Errorf("a visit ended with %v", err)
	}
	if first.State(2).Up || second.State(1).Up {
		t.Error("a node with another cookie is up")
	}
	if lines := strings.Count(second.log.String(), "wrong cookie"); lines != 1 {
		t.Errorf("the reason was logged %d times", lines)
	}
}

func TestAnotherVersionIsToldOurs(t *testing.T) {
	t.Parallel()
	n := startNode(t, 1, "c", "secret")
	c, err := tls.Dial("tcp", n.address, &tls.Config{InsecureSkipVerify: true})
	must(t, err)
	defer func() { _ = c.Close() }()
	greeting := newGreeting(MinVersion, make([]byte, 32), nil)
	binary.BigEndian.PutUint16(greeting, Version+1)
	_, err = c.Write(greeting)
	must(t, err)
	if reply, _ := io.ReadAll(c); !bytes.Equal(reply, newGreeting(MinVersion, make([]byte, 32), nil)) {
		t.Errorf("the reply is %x, want our version and no proof", reply)
	}
	n.awaitLog(t, fmt.Sprintf("speaks version %d of the cluster protocol, and this one version %d", Version+1, Version))
}

func TestNeitherCookieNorTrafficIsReadable(t *testing.T) {
	t.Parallel()
	first, second := startNode(t, 1, "c", "the-cookie"), startNode(t, 2, "c", "the-cookie")
	relay := startRelay(t, first.address)
	c, err := second.port.DialGuest(t.Context(), relay.address)
	must(t, err)
	link := NewLink(c)
	defer link.Drain()
	link.Send([][]byte{[]byte("the-payload")}, func() {})
	if echo, err := link.Receive(); string(echo) != "the-payload" {
		t.Fatalf("the echo is %q, %v", echo, err)
	}
	if seen := relay.seen.String(); seen == "" || strings.Contains(seen, "the-cookie") || strings.Contains(seen, "the-payload") {
		t.Errorf("the relay saw %q", seen)
	}
}

func TestStrangersToTheClusterAreRefused(t *testing.T) {
	t.Parallel()
	first, foreign, mistaken := startNode(t, 1, "c", "secret"), startNode(t, 2, "other", "secret"), startNode(t, 3, "c", "secret")
	foreign.SetPeers(map[uint32]string{1: first.address})
	mistaken.SetPeers(map[uint32]string{4: first.address})
	foreign.awaitLog(t, "different clusters")
	mistaken.awaitLog(t, "looked for member 4")
	if foreign.State(1).Up || mistaken.State(4).Up || foreign.expelled.Load() > 0 {
		t.Error("a refused node is up, or takes itself for forgotten")
	}
}

func TestAForgottenNodeIsTold(t *testing.T) {
	t.Parallel()
	first, second := startPair(t)
	first.forgotten.Store(2)
	first.SetPeers(nil)
	eventually(t, "the expulsion", func() bool { return second.expelled.Load() > 0 && !second.State(1).Up })
}

func TestFlagsAndDeathsAreSeen(t *testing.T) {
	t.Parallel()
	first, second := startPair(t)
	first.SetFlags(5)
	eventually(t, "the flags", func() bool { return second.State(1).Flags == 5 })
	first.Close()
	eventually(t, "the death", func() bool { return second.State(1) == State{Tried: true, Gone: true} })
	if _, err := second.Dial(1, Broker); !errors.Is(err, ErrDown) {
		t.Errorf("dialling a dead node gave %v", err)
	}
}

func TestSilenceEndsConnectionsAndHeals(t *testing.T) {
	t.Parallel()
	first, second := startNode(t, 1, "c", "secret"), startNode(t, 2, "c", "secret")
	relay := startRelay(t, first.address)
	second.SetPeers(map[uint32]string{1: relay.address})
	eventually(t, "the heartbeat", func() bool { return second.State(1).Up })
	c, err := second.Dial(1, Broker)
	must(t, err)
	relay.silent.Store(true)
	if _, err := NewLink(c).Receive(); err == nil {
		t.Error("a frame came through the silence")
	}
	second.awaitLog(t, "a node is down")
	relay.silent.Store(false)
	eventually(t, "the heartbeat to come back", func() bool { return second.State(1).Up })
}

func TestHowMuchSilenceIsTooMuch(t *testing.T) {
	for _, silence := range []time.Duration{time.Second, time.Minute} {
		expectToTolerate(t, silence)
	}
}

func expectToTolerate(t *testing.T, silence time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		ended := make(chan error, 1)
		go func() {
			ended <- (&Mesh{opts: Options{Silence: silence}}).receiveHeartbeats(near, func(beat) {}, func() {})
		}()
		for range 10 {
			time.Sleep(silence)
			if _, err := far.Write([]byte{0}); err != nil {
				t.Fatalf("heartbeats that were %v apart ended the heartbeat: %v", silence, <-ended)
			}
		}
		last := time.Now()
		if err := <-ended; !errors.Is(err, errSilent) || time.Since(last) > silence*12/10 {
			t.Errorf("silence ended the heartbeat after %v with %v", time.Since(last), err)
		}
	})
}

func TestFramesArriveWholeAndInOrder(t *testing.T) {
	t.Parallel()
	_, second := startPair(t)
	c, err := second.Dial(1, Broker)
	must(t, err)
	link, source := NewLink(c), rand.NewChaCha8([32]byte{1})
	var frames [][]byte
	for _, size := range []int{0, 1, 1000, smallFrames - frameHead, smallFrames - frameHead + 1, 3, batchSize, maxUnread + 1, 0, 70_000} {
		frame := make([]byte, size)
		_, _ = source.Read(frame)
		frames = append(frames, frame)
		link.Send([][]byte{frame[:size/2], frame[size/2:]}, func() {})
	}
	for i, want := range frames {
		if got, err := link.Receive(); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("frame %d has %d bytes, want %d: %v", i, len(got), len(want), err)
		}
	}
	link.Drain()
	if _, err := link.Receive(); err == nil {
		t.Error("a closed link received")
	}
}

func TestAFrameOverTheLimitEndsTheLink(t *testing.T) {
	near, far := net.Pipe()
	go func() { _, _ = far.Write(binary.BigEndian.AppendUint32(nil, MaxFrame+1)) }()
	if _, err := NewLink(near).Receive(); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
}

func TestCookieFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cookie")
	must(t, EnsureCookie(path))
	made, err := ReadCookie(path)
	must(t, errors.Join(err, EnsureCookie(path)))
	info, err := os.Stat(path)
	must(t, err)
	if again, _ := ReadCookie(path); len(made) < 20 || !bytes.Equal(again, made) || info.Mode().Perm() != 0o600 {
		t.Errorf("made %q with mode %v, and then read %q", made, info.Mode(), again)
	}
	for text, want := range map[string]string{
		"abc": "abc", "\ufeff abc\r\n": "abc", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00": "abc",
		"\n": "is empty", "a\nb": "more than one line", strings.Repeat("a", maxCookieFile+1): "larger than",
	} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		if got, err := ReadCookie(path); string(got) != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.20q gave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestSplitNode(t *testing.T) {
	for node, want := range map[string]string{
		"a@h": "a h:25672", "a@h.example:7": "a h.example:7", "a@::1": "a [::1]:25672", "a@[::1]:7": "a [::1]:7",
		"a": "", "@h": "", "a@": "", "a@h:": "", "a@h:0": "", "a@h:65536": "", "a@h/x": "",
	} {
		if name, address, err := SplitNode(node); strings.TrimSpace(name+" "+address) != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %q, %v; want %q", node, name, address, err, want)
		}
	}
}
