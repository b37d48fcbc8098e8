package node

import "net/http"

type management struct{}

func (n *Node) startManagement() error { return nil }

func (n *Node) httpServer() server { return server{handler: http.NotFoundHandler()} }

func (n *Node) metricsServer() server { return server{handler: http.NotFoundHandler()} }

func (n *Node) localHandler() http.Handler { return http.NotFoundHandler() }
