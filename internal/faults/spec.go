package faults

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Kind is what a fault does.
type Kind string

// The kinds.
const (
	Delay     Kind = "delay"     // holds back the confirms of publishes
	Nack      Kind = "nack"      // refuses publishes
	Redeliver Kind = "redeliver" // loses acknowledgements
	Drop      Kind = "drop"      // cuts connections
	Alarm     Kind = "alarm"     // blocks publishers
)

// Limits on a Spec.
const (
	maxName  = 255
	maxDelay = 10 * time.Minute
	minEvery = 10 * time.Millisecond
	maxTime  = 365 * 24 * time.Hour
)

// Millis is a time in milliseconds.
type Millis int64

// Duration converts it.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// InMillis rounds away from zero, since zero means that a time is not set.
func InMillis(d time.Duration) Millis {
	if d < 0 {
		return -InMillis(-max(d, -maxTime))
	}
	return Millis((min(d, 2*maxTime) + time.Millisecond - 1) / time.Millisecond)
}

func (m Millis) within(least, most time.Duration) bool {
	return InMillis(least) <= m && m <= InMillis(most)
}

// Spec describes a fault, as the HTTP API does.
type Spec struct {
	Kind Kind `json:"kind"`
	// VHost and Queue narrow it. Empty is all.
	VHost string `json:"vhost"`
	Queue string `json:"queue"`
	// Share is the chance of a hit, and Seed decides which chances hit.
	Share float64 `json:"share"`
	Seed  int64   `json:"seed"`
	// Count and Duration end it after so many hits, or so long. Zero is no end.
	Count    int64  `json:"count"`
	Duration Millis `json:"duration_ms"`

	Delay    Millis `json:"delay_ms"` // of Delay
	Every    Millis `json:"every_ms"` // of Drop; zero is once
	Resource string `json:"resource"` // of Alarm: memory, the default, or disk
}

// check refuses every field that would have no effect.
func (s *Spec) check() error {
	switch {
	case !slices.Contains([]Kind{Delay, Nack, Redeliver, Drop, Alarm}, s.Kind):
		return fmt.Errorf("the kind of a fault is delay, nack, redeliver, drop or alarm, not %.40q", s.Kind)
	case s.Queue != "" && s.VHost == "":
		return errors.New("a fault on a queue needs its vhost")
	case len(s.VHost) > maxName || len(s.Queue) > maxName:
		return fmt.Errorf("the name of a vhost or queue has at most %d bytes", maxName)
	case !(s.Share > 0 && s.Share <= 1):
		return errors.New("the share must be above 0 and at most 1")
	case s.Count < 0:
		return errors.New("the count cannot be negative")
	case !s.Duration.within(0, maxTime):
		return errors.New("the duration must be from 0 to a year")
	case s.Kind == Delay && !s.Delay.within(time.Millisecond, maxDelay):
		return errors.New("a delay fault needs a delay from 1 ms to 10 minutes")
	case s.Kind != Delay && s.Delay != 0:
		return errors.New("only a delay fault has a delay")
	case s.Kind != Drop && s.Every != 0:
		return errors.New("only a drop fault repeats")
	case s.Every != 0 && !s.Every.within(minEvery, maxTime):
		return errors.New("the time between drops must be from 10 ms to a year")
	case s.Kind != Alarm && s.Resource != "":
		return errors.New("only an alarm has a resource")
	case s.Kind == Alarm && (s.Queue != "" || s.Share != 1 || s.Count != 0):
		return errors.New("an alarm blocks every publisher in a vhost or on the node, so it has no queue, share or count")
	case s.Kind == Alarm && s.Resource == "":
		s.Resource = "memory"
	case s.Kind == Alarm && s.Resource != "memory" && s.Resource != "disk":
		return errors.New("the resource is memory or disk")
	}
	return nil
}

// Covers reports whether a queue is in the fault's scope. With "", it asks for a whole vhost.
func (s *Spec) Covers(vhost, queue string) bool {
	return (s.VHost == "" || s.VHost == vhost) && (s.Queue == "" || s.Queue == queue)
}
