package node

import "github.com/leveretmq/leveret/internal/admin"

// Operate runs admin operations as the owner of the process.
func (n *Node) Operate(do func(*admin.Actor) error) error {
	return n.enter(func() error { return do(n.admin.Operator()) })
}
