package broker

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/segment"
)

// Room is how much a queue can take before it refuses or drops a message.
type Room struct {
	Messages, Bytes int64
	// Tight says that its own messages have used part of a limit in bytes, so those of a queue like it may not fit.
	Tight bool
}

// MakeRoom readies the queue, until done is called, for the messages that another broker has accepted for it.
// It does not expire meanwhile. If it refuses messages at its length limit, it takes them beyond that: they were over it there too.
// Only the node that serves the queue can do either. Calls for one queue must not overlap.
func (q *Queue) MakeRoom() (room Room, done func()) {
	b := q.vhost.broker
	during, restore := q.messages().Relax()
	b.RefreshStats()
	info := q.Info()
	room = Room{
		Messages: max(during.MaxLength-int64(info.Ready), 0), Bytes: during.MaxBytes - info.ReadyBytes,
		Tight: during.MaxBytes != policy.Unlimited && info.Ready > 0,
	}
	return room, func() {
		w := b.borrowWorker()
		defer b.returnWorker(w)
		restore(&w.Work)
	}
}

// Defaults returns the users, vhosts and permissions that a new node starts with, as far as they are still unchanged.
// A seed's password is salted anew at each start, so after a restart it can tell that only of the password guest.
func (b *Broker) Defaults() (unchanged []catalog.Definition) {
	for _, def := range b.opts.Seed {
		var same bool
		switch seed := def.(type) {
		case catalog.User:
			user, ok := b.catalog.User(seed.Name)
			same = ok && (bytes.Equal(user.PasswordHash, seed.PasswordHash) || user.CheckPassword("guest"))
		case catalog.VHost:
			vhost, ok := b.catalog.VHost(seed.Name)
			same = ok && vhost.Description == seed.Description
		case catalog.Permission:
			permission, ok := b.catalog.Permission(seed.VHost, seed.User)
			same = ok && permission == seed
		}
		if same {
			unchanged = append(unchanged, def)
		}
	}
	return unchanged
}

// TemporaryFile returns an empty file in the data directory. It has no name, so its space is freed when it is closed or the process ends.
func (b *Broker) TemporaryFile() (segment.File, error) {
	dir, name := b.opts.Store.Scratch, "held-"+rand.Text()
	file, err := dir.Create(name)
	if err != nil {
		return nil, err
	}
	if err := dir.Remove(name); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// DiskLow reports whether the disk alarm is raised.
func (b *Broker) DiskLow() bool { return slices.Contains(b.Alarms.Raised(), "disk") }
