package netio

// output is what waits to be written: a stream of copied bytes, and loans that
// are spliced into it. The stream is the rest of front, then back. The handler
// appends only to back and a partial write only shortens front, so nothing is
// moved for a slow reader.
type output struct {
	front, back *buffer // nil when empty
	start       int     // bytes of front already written
	copied      int     // bytes in the stream
	pending     int     // copied and lent bytes

	loans      []loan
	firstLoan  int
	beforeLast int // bytes of the stream that precede the last loan
}

type loan struct {
	gap   int // bytes of the stream between the previous loan and this one
	bytes []byte
	done  func()
}

func (o *output) empty() bool { return o.pending == 0 && len(o.loans) == 0 }

func (o *output) append(pool *bufferPool, b []byte) {
	if o.back == nil {
		o.back = pool.get()
	}
	o.extend(append(o.back.B, b...))
}

// extend takes a longer version of the back buffer.
func (o *output) extend(buf []byte) {
	added := len(buf) - len(o.back.B)
	o.back.B = buf
	o.copied += added
	o.pending += added
}

func (o *output) lend(b []byte, done func()) {
	o.loans = append(o.loans, loan{gap: o.copied - o.beforeLast, bytes: b, done: done})
	o.beforeLast = o.copied
	o.pending += len(b)
}

// batch collects the slices of one write.
type batch struct {
	slices      [][]byte
	size, limit int
	stream      [2][]byte // copied bytes not yet collected
}

func (b *batch) full() bool { return b.size == b.limit || len(b.slices) == maxWriteSlices }

func (b *batch) add(p []byte) {
	if len(p) > 0 && !b.full() {
		p = p[:min(len(p), b.limit-b.size)]
		b.slices = append(b.slices, p)
		b.size += len(p)
	}
}

func (b *batch) addCopied(n int) {
	for i, part := range b.stream {
		taken := min(n, len(part))
		b.add(part[:taken])
		b.stream[i] = part[taken:]
		n -= taken
	}
}

// gather appends the next write's slices, of at most limit bytes, to slices, and returns their size too.
func (o *output) gather(slices [][]byte, limit int) ([][]byte, int) {
	b := batch{slices: slices, limit: limit}
	if o.front != nil {
		b.stream[0] = o.front.B[o.start:]
	}
	if o.back != nil {
		b.stream[1] = o.back.B
	}
	for i := o.firstLoan; i < len(o.loans) && !b.full(); i++ {
		b.addCopied(o.loans[i].gap)
		b.add(o.loans[i].bytes)
	}
	b.addCopied(o.copied)
	return b.slices, b.size
}

// advance drops the first n bytes, and adds the loans that this ends to ended.
func (o *output) advance(n int, pool *bufferPool, ended *worklist[func()]) {
	o.pending -= n
	copied := 0
	for ; o.firstLoan < len(o.loans); o.firstLoan++ {
		l := &o.loans[o.firstLoan]
		gap := min(n, l.gap)
		lent := min(n-gap, len(l.bytes))
		l.gap, l.bytes = l.gap-gap, l.bytes[lent:]
		n -= gap + lent
		copied += gap
		if l.gap > 0 || len(l.bytes) > 0 {
			break
		}
		if l.done != nil {
			ended.add(l.done)
		}
		*l = loan{}
	}
	o.beforeLast -= copied
	o.advanceStream(copied+n, pool)

	if left := o.loans[o.firstLoan:]; len(left) == 0 {
		o.loans, o.firstLoan = nil, 0
	} else if len(left) <= o.firstLoan {
		moved := copy(o.loans, left)
		clear(left)
		o.loans, o.firstLoan = o.loans[:moved], 0
	}
}

func (o *output) advanceStream(n int, pool *bufferPool) {
	o.copied -= n
	o.start += n
	for o.start > 0 {
		if o.front == nil {
			o.front, o.back = o.back, nil
		}
		if o.start < len(o.front.B) {
			break
		}
		o.start -= len(o.front.B)
		pool.put(o.front)
		o.front = nil
	}
	if o.back != nil && len(o.back.B) == 0 {
		pool.put(o.back)
		o.back = nil
	}
}
