package node

import (
	"net"
	"os"
)

// tellSystemd says that the node is serving, if it runs as a service of Type=notify. `systemctl start` waits for that.
func (n *Node) tellSystemd() {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		_, err = conn.Write([]byte("READY=1"))
		_ = conn.Close()
	}
	if err != nil {
		n.log.Warn("cannot tell systemd that the broker is ready", "error", err)
	}
}
