package front

// Replies is Confirms for a protocol that answers each request by itself, and must remember something to do so, such as its id.
type Replies[T any] struct {
	confirms Confirms
	send     func(reply T, err error)
	pending  []T
	next     int // the first of pending that has not been sent
}

// Open sets what sends a reply, under the rules of Confirmer.Confirm. A connection has one Replies at most.
func (r *Replies[T]) Open(c *Conn, send func(reply T, err error)) {
	r.confirms.Open(c, 0, r)
	r.send = send
}

// NextToken returns the Token for a message whose reply will be the next one added.
func (r *Replies[T]) NextToken() uint64 { return r.confirms.NextToken() }

// Add puts a reply in the open batch.
func (r *Replies[T]) Add(reply T) {
	r.pending = append(r.pending, reply)
	r.confirms.Add()
}

// Confirm implements Confirmer.
func (r *Replies[T]) Confirm(first, last uint64, err error) {
	for ; first <= last && r.confirms.conn.phase != closed; first++ {
		r.send(r.pending[r.next], err)
		r.next++
	}
	if rest := r.pending[r.next:]; len(rest) <= r.next { // so each reply is moved once on average
		copy(r.pending, rest)
		clear(r.pending[len(rest):])
		r.pending, r.next = r.pending[:len(rest)], 0
	}
}
