package front

import "errors"

// ErrForeignID means that a client id is in use by another user, who keeps it.
var ErrForeignID = errors.New("the id belongs to a connection of another user")

// claim is a client id in use. Server.mu guards waiting.
type claim struct {
	id, user string
	owner    *Conn
	waiting  []func() // to be called once the id is free
}

// Claim makes this the server's only connection with a client id, until it is released. It comes after Connect.
//
// A client that reconnects may be back before we have noticed the end of its old socket. So an earlier connection
// of the same user is closed with ErrTakenOver, and the input is held until that one has given everything back.
func (c *Conn) Claim(id string, then func(error)) {
	mine := &claim{id: id, user: c.User(), owner: c}
	retry := func() {
		c.post(func() {
			defer c.Resume()
			c.followJob(func() { c.Claim(id, then) })
		})
	}
	switch holder := c.server.claim(mine, retry); {
	case holder == mine:
		c.claim = mine
		then(nil)
	case holder.user != mine.user:
		then(ErrForeignID)
	default:
		c.Hold()
		old := holder.owner
		old.post(func() {
			if old.claim == holder && !old.Ended() {
				old.protocol.CloseWith(ErrTakenOver)
			}
		})
	}
}

// claim takes an id if it is free, and returns whoever then holds it.
// If that is another connection of the same user, retry is called once it has gone.
func (s *Server) claim(wanted *claim, retry func()) (holder *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	holder = s.claims[wanted.id]
	if holder == nil {
		s.claims[wanted.id] = wanted
		return wanted
	}
	if holder.user == wanted.user {
		holder.waiting = append(holder.waiting, retry)
	}
	return holder
}

func (c *Conn) releaseClaim() {
	if c.claim == nil {
		return
	}
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.claims, c.claim.id)
	for _, retry := range c.claim.waiting {
		retry()
	}
	c.claim = nil
}
