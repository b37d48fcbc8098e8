package node

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/amqp"
	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/control"
	"github.com/leveretmq/leveret/internal/openwire"
	"github.com/leveretmq/leveret/netio"
)

// server is a protocol's front end. It has either accept or handler.
type server struct {
	accept  func(*netio.Conn) netio.Handler
	handler http.Handler
	// webSocket, if set, serves the protocol on the HTTP port too.
	webSocket http.Handler
	// close, if set, is called once the engine has stopped.
	close func()
}

// frontEnd makes the server of each of config.Protocols.
func (n *Node) frontEnd(protocol string) server {
	if _, made := n.servers[protocol]; !made {
		n.servers[protocol] = map[string]func() server{
			"amqp":       n.amqpServer,
			"openwire":   n.openWireServer,
			"stomp":      n.stompServer,
			"http":       n.httpServer,
			"prometheus": n.metricsServer,
			"web-stomp":  n.webStompServer,
		}[protocol]()
	}
	return n.servers[protocol]
}

func (n *Node) amqpServer() server {
	c := n.config
	s := amqp.NewServer(amqp.Options{
		Broker: n.broker, Loops: n.engine.Loops(), ClusterName: n.clusterName, Logger: n.log,
		ChannelMax: c.ChannelMax, FrameMax: c.FrameMax, Heartbeat: cmp.Or(c.Heartbeat, -1), HandshakeTimeout: c.HandshakeTimeout,
		Mechanisms: c.Mechanisms, LoginFromDN: !c.LoginFromCN, AllowsExternal: func() bool { return n.pluginOn(config.CertificateLoginPlugin) },
	})
	n.amqp = s
	return server{accept: s.Accept, close: s.Close}
}

func (n *Node) openWireServer() server {
	c := n.config
	s := openwire.NewServer(openwire.Options{
		Broker: n.broker, Loops: n.engine.Loops(), Name: n.clusterName(), VHost: c.Seed.VHost, MaxMessageSize: c.MaxMessageSize, Logger: n.log,
	})
	return server{accept: s.Accept, close: s.Close}
}

// listener is an open port.
type listener struct {
	config.Endpoint
	addr        *net.TCPAddr
	certificate *certificate // nil without TLS
	// serve, if set, has yet to be called. Until then clients wait in the kernel's backlog.
	serve func()
	close func() error
}

// Addr returns where the node listens for one of config.Endpoints, or for control.Clustering, or nil.
func (n *Node) Addr(endpoint string) net.Addr {
	if at := n.clusterPort.Load(); at != nil && endpoint == control.Clustering {
		return at
	}
	for _, l := range n.openListeners() {
		if l.Name == endpoint {
			return l.addr
		}
	}
	return nil
}

func (n *Node) openListeners() []*listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.listeners)
}

// syncListeners opens and closes ports to suit the plugins. It needs n.changing.
func (n *Node) syncListeners() error {
	n.closeListeners(func(l *listener) bool { return !n.plugins.On(l.Protocol.Plugin) })
	for _, e := range config.Endpoints() {
		if !n.plugins.On(e.Protocol.Plugin) || n.Addr(e.Name) != nil {
			continue
		}
		for _, address := range n.config.Addresses(e) {
			if err := n.listen(e, address); err != nil {
				return fmt.Errorf("cannot listen for %s (see --bind and --%s): %w", e.Protocol.Title, e.Flag, err)
			}
		}
	}
	return nil
}

func (n *Node) listen(e config.Endpoint, address string) (err error) {
	l := &listener{Endpoint: e}
	var secure *tls.Config
	if e.TLS {
		l.certificate, err = loadCertificate(n.config.TLSFor(e))
		if err != nil {
			return err
		}
		secure = l.certificate.serverConfig()
	}
	key := [2]string{e.Name, address}
	address = cmp.Or(n.chosenPorts[key], address)
	if s := n.frontEnd(e.Protocol.Name); s.handler != nil {
		err = n.listenHTTP(l, address, secure, s.handler)
	} else {
		var socket *netio.Listener
		if socket, err = n.engine.Listen(address, secure, s.accept); err == nil {
			l.addr, l.close = socket.Addr().(*net.TCPAddr), socket.Close
		}
	}
	if err != nil {
		return err
	}
	n.chosenPorts[key] = l.addr.String()
	n.mu.Lock()
	n.listeners = append(n.listeners, l)
	n.mu.Unlock()
	n.log.Info("listening", "protocol", e.Name, "address", l.addr.String())
	return nil
}

func (n *Node) listenHTTP(l *listener, address string, secure *tls.Config, handler http.Handler) error {
	socket, err := net.Listen(netio.Network(address), address)
	if err != nil {
		return err
	}
	if secure != nil {
		socket = netio.TLSListener(socket, secure)
	}
	s := n.newHTTPServer(n.insideApp(func() http.Handler { return handler }))
	l.addr = socket.Addr().(*net.TCPAddr)
	l.serve = func() { _ = s.Serve(socket) } // it ends only when it is closed
	l.close = func() error {
		_ = socket.Close() // in case it was never served
		return s.Close()
	}
	return nil
}

func (n *Node) newHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		// Even a refusal waits for the request's body, so ReadTimeout has to cover every route.
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: httpErrorLog(n.log),
	}
}

// serveListeners needs n.changing.
func (n *Node) serveListeners() {
	for _, l := range n.openListeners() {
		if l.serve != nil {
			go l.serve()
			l.serve = nil
		}
	}
}

func (n *Node) closeListeners(unwanted func(*listener) bool) {
	for _, l := range n.openListeners() {
		if unwanted(l) {
			_ = l.close() // the port is free whatever this says
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners = slices.DeleteFunc(n.listeners, unwanted)
}
