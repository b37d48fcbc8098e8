package front

// OnGrid is onGrid.
var OnGrid = onGrid

// Block waits as a call of the Client does when it asks other nodes.
func (c *Conn) Block(job func()) { (*blocker)(c).Block(job) }

// Stalled counts the dispatchers that wait for the socket.
func (c *Conn) Stalled() int { return len(c.stalled) }
