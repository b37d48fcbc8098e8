package admin

// meters follows all the things of one kind, by sweeps that visit each. A thing that
// has never changed costs nothing, and one that has gone idle costs only its last stats.
type meters[K comparable] struct {
	active map[K]*series
	idle   map[K]string
	// swept is when the last sweep was, or zero if there has been none to compare with.
	swept int64
	// long counts the series that keep history, of which there may be maxLong.
	long, maxLong int
	scratch       []byte
}

// sweep looks at everything that visit yields, and forgets the rest.
func (m *meters[K]) sweep(now int64, visit func(yield func(K, *Stats))) {
	if m.active == nil {
		m.active, m.idle = map[K]*series{}, map[K]string{}
	}
	stillIdle := 0
	visit(func(key K, f *Stats) {
		m.scratch = f.pack(m.scratch[:0])
		if s := m.active[key]; s != nil {
			s.observe(now, m.scratch)
			return
		}
		before, known := m.idle[key]
		switch {
		case before == string(m.scratch):
			if known {
				stillIdle++
			}
		case m.swept == 0:
			m.idle[key] = string(m.scratch)
			stillIdle++
		default:
			m.start(key, m.swept, before).observe(now, m.scratch)
		}
	})
	if stillIdle < len(m.idle) { // some are gone, and only another visit can tell which
		kept := make(map[K]string, stillIdle)
		visit(func(key K, _ *Stats) {
			if packed, ok := m.idle[key]; ok {
				kept[key] = packed
			}
		})
		m.idle = kept
	}
	for key, s := range m.active {
		if s.observed < now {
			m.drop(key)
		}
	}
	m.hold(now)
}

// hold takes the place of a sweep in which nothing has changed.
func (m *meters[K]) hold(now int64) {
	m.swept = now
	for key, s := range m.active {
		s.observed = max(s.observed, now)
		if still := now - max(s.last().at, s.watched); still > historySpan || !s.long && still > rateWindow {
			m.markIdle(key)
		}
	}
	if len(m.active) == 0 {
		m.active = map[K]*series{} // a map keeps the room of its busiest time
	}
}

func (m *meters[K]) start(key K, at int64, packed string) *series {
	s := newSeries(at, packed)
	s.long = m.long < m.maxLong
	if s.long {
		m.long++
	}
	delete(m.idle, key)
	m.active[key] = s
	return s
}

func (m *meters[K]) drop(key K) {
	if m.active[key].long {
		m.long--
	}
	delete(m.active, key)
}

func (m *meters[K]) markIdle(key K) {
	if packed := m.active[key].last().packed; packed != "" {
		m.idle[key] = packed
	}
	m.drop(key)
}

// watch makes a thing keep history, if need be in place of the one that was watched longest ago or never.
func (m *meters[K]) watch(key K, now int64, f *Stats) {
	s := m.active[key]
	if s == nil {
		s = m.start(key, m.swept, m.idle[key])
	}
	if !s.long && m.long == m.maxLong {
		var stalest *series
		for _, other := range m.active {
			if other.long && (stalest == nil || other.watched < stalest.watched) {
				stalest = other
			}
		}
		stalest.long = false
		m.long--
	}
	if !s.long {
		s.long = true
		m.long++
	}
	s.watched = now
	if now-s.observed >= minTick {
		s.observe(now, f.pack(m.scratch[:0]))
	}
}

func (m *meters[K]) read(key K, into *Reading) {
	if s := m.active[key]; s != nil {
		into.follow(*s)
	}
}
