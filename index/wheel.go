package index

const (
	// WheelTick is the wheel's precision, in milliseconds.
	WheelTick  = 10
	wheelSlots = 4096
)

// Timer is a place on a Wheel. It belongs inside the thing that it times, so setting it allocates nothing.
type Timer[T any] struct {
	Value T

	tick int64
	next *Timer[T]
	link **Timer[T] // what points to it; nil while it is stopped
}

// Wheel is a hashed timing wheel: setting and stopping take constant time, and
// a far-off timer costs one look each turn. It is not safe for concurrent use.
type Wheel[T any] struct {
	slots [wheelSlots]*Timer[T]
	tick  int64 // the last that Advance has passed
	count int
}

// Set has Advance return the timer's value once a time, in milliseconds, has come.
func (w *Wheel[T]) Set(t *Timer[T], at int64) {
	w.Stop(t)
	t.tick = max((at-1)/WheelTick+1, w.tick+1)
	t.link = &w.slots[t.tick%wheelSlots]
	t.next = *t.link
	if t.next != nil {
		t.next.link = &t.next
	}
	*t.link = t
	w.count++
}

// Stop takes a timer off the wheel, if it is on it.
func (w *Wheel[T]) Stop(t *Timer[T]) {
	if t.link == nil {
		return
	}
	*t.link = t.next
	if t.next != nil {
		t.next.link = t.link
	}
	t.link, t.next = nil, nil
	w.count--
}

// Advance stops the timers whose time has come, and appends their values to due.
func (w *Wheel[T]) Advance(now int64, due []T) []T {
	last := now / WheelTick
	for tick := max(w.tick, last-wheelSlots) + 1; tick <= last && w.count > 0; tick++ {
		for t := w.slots[tick%wheelSlots]; t != nil; {
			next := t.next
			if t.tick <= last {
				w.Stop(t)
				due = append(due, t.Value)
			}
			t = next
		}
	}
	w.tick = max(w.tick, last)
	return due
}

// Next returns a time, no later than limit, before which no timer is due.
func (w *Wheel[T]) Next(limit int64) int64 {
	for tick := w.tick + 1; w.count > 0 && tick <= min(limit/WheelTick, w.tick+wheelSlots); tick++ {
		for t := w.slots[tick%wheelSlots]; t != nil; t = t.next {
			if t.tick <= tick {
				return tick * WheelTick
			}
		}
	}
	if w.count > 0 {
		return min(limit, (w.tick+wheelSlots)*WheelTick)
	}
	return limit
}
