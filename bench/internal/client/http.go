package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"path"
	"time"
)

// maxResponse is above the largest body in base64.
const maxResponse = 256 << 20

// HTTPConn is one connection to a management API. It writes its requests itself,
// because http.Client takes as much CPU for one as a broker takes to answer it.
type HTTPConn struct {
	socket
	in       *bufio.Reader
	root     string
	headers  string
	request  []byte
	response bytes.Buffer
}

// StatusError is an answer that is no success.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("the broker refused: HTTP %d %.200q", e.Status, e.Body)
}

// DialHTTP connects, and is otherwise like Dial.
func DialHTTP(ctx context.Context, addr Address, timeout time.Duration) (*HTTPConn, error) {
	s, err := dialSocket(ctx, addr, timeout)
	if err != nil {
		return nil, err
	}
	login := base64.StdEncoding.EncodeToString([]byte(addr.User + ":" + addr.password))
	return &HTTPConn{
		socket: s, in: bufio.NewReaderSize(s.stream, 64<<10), root: path.Join("/", addr.Path, "api"),
		headers: "Host: " + addr.HostPort + "\r\nAuthorization: Basic " + login + "\r\nContent-Type: application/json",
	}, nil
}

// Do sends JSON to an escaped path under /api. The answer is valid until the next call.
func (c *HTTPConn) Do(method, resource string, body []byte) ([]byte, error) {
	c.limit()
	defer c.lift()
	c.request = fmt.Appendf(c.request[:0], "%s %s/%s HTTP/1.1\r\n%s\r\nContent-Length: %d\r\n\r\n", method, c.root, resource, c.headers, len(body))
	c.request = append(c.request, body...)
	if err := c.Write(c.request); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return nil, err
	}
	c.response.Reset()
	if _, err := c.response.ReadFrom(io.LimitReader(response.Body, maxResponse)); err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, &StatusError{Status: response.StatusCode, Body: c.response.String()}
	}
	return c.response.Bytes(), nil
}
