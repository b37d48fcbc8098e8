package clustertest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

// Node is a data directory and some addresses, which stay the same from one process to the next.
type Node struct {
	Name, IP, DataDir string
	// AMQPURL logs in as guest. HTTPURL has no login and no trailing slash.
	AMQPURL, HTTPURL                     string
	STOMPAddr, OpenWireAddr, ClusterAddr string
	// Flags are for its next start.
	Flags []string
	// Process is the latest, which has Kill, Stop, Wait and Log.
	*Process

	t testing.TB
}

// Process is one run of a node.
type Process = process.Broker

// The ports are below those that the system hands out, and are not the usual ones, which a broker on every interface may hold.
const amqpPort, httpPort, stompPort, openWirePort, clusterPort = "21001", "21002", "21003", "21004", "21005"

func newNode(t testing.TB, name, ip string) *Node {
	return &Node{
		Name: name + "@" + ip, IP: ip, DataDir: t.TempDir(), t: t,
		AMQPURL: "amqp://guest:guest@" + ip + ":" + amqpPort + "/", HTTPURL: "http://" + ip + ":" + httpPort,
		STOMPAddr: ip + ":" + stompPort, OpenWireAddr: ip + ":" + openWirePort, ClusterAddr: ip + ":" + clusterPort,
	}
}

// Target is what join_cluster and a list of nodes call it.
func (n *Node) Target() string { return n.Name + ":" + clusterPort }

// Launch starts a process, and does not wait for it.
func (n *Node) Launch() *Node {
	n.t.Helper()
	n.Process = process.Launch(n.t, slices.Concat([]string{
		"--node-name", n.Name, "--bind", n.IP, "--data-dir", n.DataDir, "--amqp-port", amqpPort, "--http-port", httpPort,
		"--stomp-port", stompPort, "--openwire-port", openWirePort, "--cluster-port", clusterPort,
	}, n.Flags)...)
	return n
}

// AwaitReady waits until the latest process has started its broker.
func (n *Node) AwaitReady() *Node {
	n.t.Helper()
	target.Eventually(n.t, n.Name+" to start", n.WasReady)
	return n
}

// Start starts a process, or restarts one that has ended, and waits until it serves.
func (n *Node) Start() *Node {
	n.t.Helper()
	return n.Launch().AwaitReady()
}

// AwaitLog waits until the latest process has logged a text.
func (n *Node) AwaitLog(text string) {
	n.t.Helper()
	target.Eventually(n.t, n.Name+" to log "+text, func() bool { return strings.Contains(n.Log(), text) })
}

// Pause freezes the process until Resume.
func (n *Node) Pause() { n.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (n *Node) Resume() { n.Signal(syscall.SIGCONT) }

// Open returns a channel on a new connection.
func (n *Node) Open() *target.Chan {
	n.t.Helper()
	return target.DialURL(n.t, n.AMQPURL, amqp.Config{}).Open()
}

// Join makes a running node a member of another's cluster, and starts its broker again.
func (n *Node) Join(other *Node, flags ...string) {
	n.t.Helper()
	n.Ctl("stop_app")
	n.Ctl(append([]string{"join_cluster", other.Target()}, flags...)...)
	n.Ctl("start_app")
}

// TryCtl runs ctl, and returns all its output and its exit status.
func (n *Node) TryCtl(args ...string) (output string, status int) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*target.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, process.Binary(n.t), append([]string{"ctl", "-n", n.Name}, args...)...)
	cmd.Env = n.Env
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		n.t.Fatalf("ctl %v: %v", args, err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// Ctl returns the output of a command that must succeed.
func (n *Node) Ctl(args ...string) string {
	n.t.Helper()
	output, status := n.TryCtl(args...)
	if status != 0 {
		n.t.Fatalf("ctl %v on %s: exit status %d\n%s", args, n.Name, status, output)
	}
	return output
}

// CtlFails runs a command that must fail and mention something.
func (n *Node) CtlFails(mention string, args ...string) {
	n.t.Helper()
	if output, status := n.TryCtl(args...); status == 0 || !strings.Contains(output, mention) {
		n.t.Fatalf("ctl %v on %s: exit status %d with %q, want a failure with %q", args, n.Name, status, output, mention)
	}
}

// Status is part of what cluster_status says. The names are sorted.
type Status struct {
	Name     string   `json:"cluster_name"`
	Disc     []string `json:"disk_nodes"`
	RAM      []string `json:"ram_nodes"`
	Running  []string `json:"running_nodes"`
	Majority bool     `json:"has_majority"`
}

// AwaitStatus waits until cluster_status satisfies holds.
func (n *Node) AwaitStatus(what string, holds func(Status) bool) {
	n.t.Helper()
	target.Eventually(n.t, what, func() bool {
		var status Status
		output, _ := n.TryCtl("cluster_status", "--formatter", "json")
		return json.Unmarshal([]byte(output), &status) == nil && holds(status)
	})
}

// API calls a path under /api/ as guest, decodes a successful answer into into unless that is nil, and returns the status code.
func (n *Node) API(method, path, body string, into any) int {
	n.t.Helper()
	request, err := http.NewRequest(method, n.HTTPURL+"/api/"+path, strings.NewReader(body))
	target.Must(n.t, err)
	request.SetBasicAuth("guest", "guest")
	request.Close = true
	response, err := (&http.Client{Timeout: target.Patience}).Do(request)
	target.Must(n.t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	target.Must(n.t, err)
	if into != nil && response.StatusCode < http.StatusMultipleChoices {
		target.Must(n.t, json.Unmarshal(answer, into))
	}
	return response.StatusCode
}

// Get decodes the answer to a GET that must succeed.
func (n *Node) Get(path string, into any) {
	n.t.Helper()
	if code := n.API(http.MethodGet, path, "", into); code != http.StatusOK {
		n.t.Fatalf("GET %s on %s: status %d", path, n.Name, code)
	}
}
