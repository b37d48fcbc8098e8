package admin

// meters follows all the things of one kind, by sweeps that visit each. A thing that
// has never changed costs nothing, and one that has come to rest only its last figures.
type meters[K comparable] struct {
	moving  map[K]*series
	resting map[K]string
	// swept is when the last sweep was, or zero if there has been none to compare with.
	swept int64
	// long counts the series that keep history, of which there may be maxLong.
	long, maxLong int
	scratch       []byte
}

// sweep looks at everything that visit yields, and forgets the rest.
func (m *meters[K]) sweep(now int64, visit func(yield func(K, *Figures))) {
	if m.moving == nil {
		m.moving, m.resting = map[K]*series{}, map[K]string{}
	}
	rested := 0
	visit(func(key K, f *Figures) {
		m.scratch = f.pack(m.scratch[:0])
		if s := m.moving[key]; s != nil {
			s.observe(now, m.scratch)
			return
		}
		before, known := m.resting[key]
		switch {
		case before == string(m.scratch):
			if known {
				rested++
			}
		case m.swept == 0:
			m.resting[key] = string(m.scratch)
			rested++
		default:
			m.start(key, m.swept, before).observe(now, m.scratch)
		}
	})
	if rested < len(m.resting) { // some are gone, and only another visit can tell which
		kept := make(map[K]string, rested)
		visit(func(key K, _ *Figures) {
			if packed, ok := m.resting[key]; ok {
				kept[key] = packed
			}
		})
		m.resting = kept
	}
	for key, s := range m.moving {
		if s.observed < now {
			m.drop(key)
		}
	}
	m.hold(now)
}

// hold stands for a sweep in which nothing has changed.
func (m *meters[K]) hold(now int64) {
	m.swept = now
	for key, s := range m.moving {
		s.observed = max(s.observed, now)
		if still := now - max(s.last().at, s.watched); still > historySpan || !s.long && still > rateWindow {
			m.rest(key)
		}
	}
	if len(m.moving) == 0 {
		m.moving = map[K]*series{} // a map keeps the room of its busiest time
	}
}

func (m *meters[K]) start(key K, at int64, packed string) *series {
	s := newSeries(at, packed)
	s.long = m.long < m.maxLong
	if s.long {
		m.long++
	}
	delete(m.resting, key)
	m.moving[key] = s
	return s
}

func (m *meters[K]) drop(key K) {
	if m.moving[key].long {
		m.long--
	}
	delete(m.moving, key)
}

func (m *meters[K]) rest(key K) {
	if packed := m.moving[key].last().packed; packed != "" {
		m.resting[key] = packed
	}
	m.drop(key)
}

// watch makes a thing keep history, if need be in place of the one that was watched longest ago or never.
func (m *meters[K]) watch(key K, now int64, f *Figures) {
	s := m.moving[key]
	if s == nil {
		s = m.start(key, m.swept, m.resting[key])
	}
	if !s.long && m.long == m.maxLong {
		var stalest *series
		for _, other := range m.moving {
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
	if s := m.moving[key]; s != nil {
		into.follow(*s)
	}
}
