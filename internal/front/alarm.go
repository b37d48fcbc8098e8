package front

// BlockNotifier is a Protocol that can tell its client when a resource alarm holds it.
type BlockNotifier interface {
	Blocked(reason string)
	Unblocked()
}

// PublishMustWait comes before a publish. While memory or disk is short it holds the input, and
// reports true: Parse must then leave the frame unused, and is offered it again when the alarm clears.
func (c *Conn) PublishMustWait() bool { return c.Broker.Alarms.Active() && c.block() }

func (c *Conn) block() bool {
	c.Commit()
	if !c.Running() {
		return true
	}
	alarms := c.Client.Alarms()
	if reason, raised := alarms.Watch((*alarmWatcher)(c)); raised {
		c.blockedBy = alarms
		c.Hold()
		c.Client.SetBlocked(true)
		if notifier, ok := c.protocol.(BlockNotifier); ok {
			notifier.Blocked(reason)
		}
	}
	return c.Held()
}

func (c *Conn) unblock() {
	if c.blockedBy == nil { // it has ended meanwhile
		return
	}
	c.blockedBy = nil
	c.Client.SetBlocked(false)
	if notifier, ok := c.protocol.(BlockNotifier); ok {
		notifier.Unblocked()
	}
	c.Resume()
}

// stopWatchingAlarms resumes the input, so that the client's last words can be read.
func (c *Conn) stopWatchingAlarms() {
	if c.blockedBy != nil {
		c.blockedBy.Forget((*alarmWatcher)(c))
		c.blockedBy = nil
		c.Resume()
	}
}

// alarmWatcher is a Conn as a broker.AlarmWatcher.
type alarmWatcher Conn

func (w *alarmWatcher) Unblocked() {
	c := (*Conn)(w)
	c.post(c.unblock)
}
