package node

import (
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"runtime"
	"time"
)

// serveProfiles ignores Bind: a profile shows too much to offer it beyond this machine.
func (n *Node) serveProfiles() error {
	if n.config.PprofPort == 0 {
		return nil
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", n.config.PprofPort))
	if err != nil {
		return fmt.Errorf("cannot listen for profiles (see --pprof-port): %w", err)
	}
	runtime.SetMutexProfileFraction(10)
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends only when it is closed
	n.exits.add(server.Close)
	n.log.Info("listening", "protocol", "pprof", "address", listener.Addr().String())
	return nil
}
