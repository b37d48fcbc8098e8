package netio

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAPeerWithAFixedBufferGetsSmallSegments(t *testing.T) {
	t.Parallel()
	for _, piece := range []int{300, 20 << 10, 4 << 20} {
		listener, probes := newRig(t, Options{}).listen(hooks{})
		dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) { must(t, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, 64<<10)) })
		}}
		client, err := dialer.Dial("tcp", listener.Addr().String())
		must(t, err)
		must(t, client.SetDeadline(time.Now().Add(patience)))
		p := await(t, probes)

		stream, largest := noise(4<<20), uint32(0)
		for sent := 0; sent < len(stream); sent += piece {
			p.do(func() { p.Lend(stream[sent:min(sent+piece, len(stream))], nil) })
		}
		got := make([]byte, len(stream))
		for read := 0; read < len(got); read += 32 << 10 {
			_, err := io.ReadFull(client, got[read:][:32<<10])
			must(t, err)
			must(t, control(client, func(fd int) error {
				info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
				largest = max(largest, info.Rcv_mss)
				return err
			}))
		}
		wantSame(t, got, stream)
		if largest > 56<<10 {
			t.Errorf("writes of %d bytes arrive in segments of up to %d", piece, largest)
		}
		must(t, client.Close())
	}
}

func TestAPeerWhoseWindowGrowsGetsWholeWrites(t *testing.T) {
	t.Parallel()
	client, p := newRig(t, Options{}).connect(hooks{})
	stream := noise(1 << 20)
	eventually(t, "the window counts as wide", func() (wide bool) {
		p.do(func() {
			p.Lend(stream, nil)
			wide = p.window.wide
		})
		_, err := io.ReadFull(client, make([]byte, len(stream)))
		must(t, err)
		return wide
	})
}
