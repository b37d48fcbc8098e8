package broker

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Alarms are the reasons, such as "memory" and "disk", for which publishers must wait.
type Alarms struct {
	active atomic.Bool

	mu        sync.Mutex
	shortOf   []string
	simulated []*simulated
	watchers  map[AlarmWatcher]struct{}
}

// AlarmWatcher is a publisher that an alarm has blocked.
type AlarmWatcher interface {
	// Unblocked is called once, from any goroutine, when the last alarm clears.
	Unblocked()
}

// Active reports whether any alarm is raised, if only for one vhost. It is cheap enough for every publish.
func (a *Alarms) Active() bool { return a.active.Load() }

func (a *Alarms) updateActive() { a.active.Store(len(a.shortOf)+len(a.simulated) > 0) }

// Set raises or clears the alarm for a resource, and reports whether that changed it.
func (a *Alarms) Set(resource string, low bool) (changed bool) {
	a.mu.Lock()
	i, was := slices.BinarySearch(a.shortOf, resource)
	if low && !was {
		a.shortOf = slices.Insert(a.shortOf, i, resource)
	} else if was && !low {
		a.shortOf = slices.Delete(a.shortOf, i, i+1)
	}
	a.updateActive()
	var watchers map[AlarmWatcher]struct{}
	if len(a.shortOf) == 0 {
		watchers, a.watchers = a.watchers, nil
	}
	a.mu.Unlock()
	for w := range maps.Keys(watchers) {
		w.Unblocked()
	}
	return low != was
}

// Raised returns the resources that are low on the whole node, sorted.
func (a *Alarms) Raised() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	low := slices.Clone(a.shortOf)
	for _, alarm := range a.simulated {
		if alarm.VHost == "" {
			low = append(low, alarm.Resource)
		}
	}
	slices.Sort(low)
	return slices.Compact(low)
}

// Watch reports why a publisher must wait, if it must, and then has it told when to go on.
func (a *Alarms) Watch(w AlarmWatcher) (reason string, blocked bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.shortOf) == 0 {
		return "", false
	}
	if a.watchers == nil {
		a.watchers = map[AlarmWatcher]struct{}{}
	}
	a.watchers[w] = struct{}{}
	return "low on " + strings.Join(a.shortOf, " & "), true
}

// Forget undoes Watch.
func (a *Alarms) Forget(w AlarmWatcher) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.watchers, w)
}
