package node

import (
	"net/http"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/api"
	"github.com/leveretmq/leveret/internal/console"
	"github.com/leveretmq/leveret/internal/control"
)

// management is the admin operations, and the API on them.
type management struct {
	admin *admin.Service
	api   *api.Handler
}

func (n *Node) startManagement() error {
	n.admin = admin.New(admin.Options{Broker: n.broker, Node: adminView{n}, Cluster: n.cluster, Bridges: n.bridges, Logger: n.log})
	n.stops.add(func() error {
		n.admin.Close()
		return nil
	})
	n.api = api.New(api.Options{
		Admin: n.admin, Logger: n.log, Console: console.Handler(),
		Routes: []api.Route{
			{Method: http.MethodGet, Path: control.Prefix + control.RouteStatus, Handler: http.HandlerFunc(n.serveStatus)},
			{Method: http.MethodGet, Path: control.Prefix + control.RouteMembers, Handler: http.HandlerFunc(n.serveMembers)},
		},
	})
	if n.cluster.HasMajority() {
		return n.applySettings()
	}
	var later sync.WaitGroup
	later.Go(func() {
		if n.cluster.AwaitMajority(n.ctx) != nil {
			return
		}
		if err := n.applySettings(); err != nil {
			n.log.Error("cannot apply the configured name and definitions", "error", err)
		}
	})
	n.stops.add(func() error {
		later.Wait()
		return nil
	})
	return nil
}

// applySettings makes the changes to the definitions that the configuration asks for at each start.
func (n *Node) applySettings() error {
	if name := n.config.ClusterName; name != "" {
		if err := n.admin.Operator().SetClusterName(name); err != nil {
			return err
		}
	}
	return n.loadDefinitions()
}

func (n *Node) localHandler() http.Handler { return n.api.Local() }

// adminView is the node as the admin operations see it. They run only inside the app.
type adminView struct{ *Node }

func (n adminView) Status() admin.NodeStatus {
	usage := n.resources.Usage()
	s := admin.NodeStatus{
		Name: n.config.Name(), Started: n.started, DataDir: absolute(n.dir.path), ConfigFiles: n.config.Files, LogFiles: n.logFiles(),
		MemoryUsed: usage.MemoryUsed, MemoryLimit: usage.MemoryLimit, DiskFree: usage.DiskFree, DiskFreeLimit: usage.DiskLimit,
	}
	s.FilesUsed, s.FilesLimit = openFiles()
	n.mu.Lock()
	defer n.mu.Unlock()
	s.EnabledPlugins = n.plugins.Enabled()
	for _, l := range n.listeners {
		var expires time.Time
		if l.TLS {
			expires = l.certificate.expires()
		}
		s.Listeners = append(s.Listeners, admin.Listener{Protocol: l.Name, IP: l.addr.IP.String(), Port: l.addr.Port, TLS: l.TLS, CertificateExpires: expires})
	}
	return s
}
