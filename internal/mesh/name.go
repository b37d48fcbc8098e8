package mesh

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// DefaultPort is the one on which RabbitMQ's nodes meet.
const DefaultPort = 25672

// SplitNode reads NAME@HOST or NAME@HOST:PORT. An IPv6 address with a port needs brackets.
func SplitNode(node string) (name, address string, err error) {
	name, place, _ := strings.Cut(node, "@")
	host, port, err := net.SplitHostPort(place)
	if err != nil {
		host, port = strings.Trim(place, "[]"), strconv.Itoa(DefaultPort)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || name == "" || host == "" || strings.ContainsAny(host, " /?#@") {
		return "", "", fmt.Errorf("%q is not NAME@HOST or NAME@HOST:PORT", node)
	}
	return name, net.JoinHostPort(host, port), nil
}
