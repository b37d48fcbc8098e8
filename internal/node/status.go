package node

import (
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/control"
	"github.com/leveretmq/leveret/internal/version"
)

func (n *Node) status() control.Status {
	name := n.config.Name()
	s := control.Status{
		Node: name, PID: os.Getpid(), OS: map[string]string{"linux": "Linux", "darwin": "macOS"}[runtime.GOOS],
		Uptime: int64(time.Since(n.started).Seconds()), RabbitMQVersion: version.RabbitMQ, ProductName: "Leveret", ProductVersion: version.String(),
		DataDir: absolute(n.dir.path), ConfigFiles: append([]string{}, n.config.Files...), LogFiles: n.logFiles(),
		ActivePlugins: []string{}, Listeners: []control.Listener{}, Alarms: []control.Alarm{},
	}
	n.mu.Lock()
	s.State, s.Plugins = n.state, n.plugins
	if n.state == control.Running {
		s.ActivePlugins = n.plugins.Enabled()
	}
	n.mu.Unlock()
	s.Files.Used, s.Files.Limit = openFiles()
	for _, l := range n.openListeners() {
		described := control.Listener{Node: name, Port: l.addr.Port, Protocol: l.Name, Interface: l.addr.IP.String(), Purpose: l.Protocol.Title}
		if l.TLS {
			described.Purpose = described.Purpose + " over TLS"
			described.Expires = l.certificate.expires().Unix()
		}
		s.Listeners = append(s.Listeners, described)
	}
	if at := n.clusterPort.Load(); at != nil {
		s.Listeners = append(s.Listeners, control.Listener{Node: name, Port: at.Port, Protocol: control.Clustering, Interface: at.IP.String(), Purpose: "other nodes of a cluster"})
	}
	_ = n.enter(func() error { // a stopped app measures nothing
		usage := n.resources.Usage()
		s.Memory.Total.Allocated, s.MemoryLimit = usage.MemoryUsed, usage.MemoryLimit
		s.DiskFree, s.DiskFreeLimit = usage.DiskFree, usage.DiskLimit
		for _, resource := range cluster.OwnAlarms(n.broker.Alarms.Raised()) {
			s.Alarms = append(s.Alarms, control.Alarm{Node: name, Type: "resource_limit", Resource: resource})
		}
		for _, m := range n.cluster.Members() {
			for _, resource := range m.Alarms {
				if !m.Self {
					s.OtherAlarms = append(s.OtherAlarms, control.Alarm{Node: m.Name, Type: "resource_limit", Resource: resource})
				}
			}
		}
		totals := n.broker.Totals("")
		s.Totals.VHosts = len(catalog.All[catalog.VHost](n.broker.Catalog()))
		s.Totals.Connections = totals.Connections
		s.Totals.Queues = totals.Queues
		return nil
	})
	return s
}

func (n *Node) logFiles() (files []string) {
	if path := n.config.Log.File; path != "" {
		files = append(files, absolute(path))
	}
	if len(files) == 0 || n.config.Log.Console {
		files = append(files, "<stderr>")
	}
	return files
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

// openFiles gives zero for a number that the system does not report.
func openFiles() (used, limit int64) {
	var limits syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limits)
	limit = int64(min(limits.Cur, 1<<53))
	// Since Linux 6.2 the count is the directory's size, which spares listing every socket.
	if info, err := os.Stat("/proc/self/fd"); err == nil && info.Size() > 0 {
		return info.Size(), limit
	}
	entries, _ := os.ReadDir("/dev/fd")
	return int64(len(entries)), limit
}
