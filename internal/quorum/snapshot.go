package quorum

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/store"
)

// A snapshot of a replica is entries, each behind its length, that bring any earlier state of it up to date:
// they settle all that has gone, and enqueue what the receiver lacks. So it is cheap for a node that was away briefly.

// Have implements consensus.Machine.
func (m *machine) Have() (b []byte) {
	m.messages.Lock()
	defer m.messages.Unlock()
	for _, end := range m.messages.Stored.Index.Ends() {
		b = appendNumbers(b, uint64(end))
	}
	return b
}

// Snapshot implements consensus.Machine.
func (m *machine) Snapshot(have []byte, w io.Writer) error {
	q := m.messages
	s := snapshot{entry: entry{author: m.author()}, queue: q, reader: m.env.Store.NewReader(), out: w}
	defer s.reader.Release()
	has := map[index.Lane]index.Seq{}
	for f := (entryReader{rest: have}); f.more(); {
		end := index.Seq(f.number())
		has[end.Lane()] = end
	}
	q.Lock()
	ends := q.Stored.Index.Ends()
	s.waits = q.Stored.Index.Waits()
	var last entry // which follows the messages that it speaks of
	for _, end := range ends {
		last.mark(max(q.Stored.Index.RedeliveredBelow(end.Lane()), end.Lane().First()))
	}
	if m.clients.known {
		last.note(m.wholeNote())
	}
	q.Unlock()
	for _, end := range ends {
		if err := s.lane(max(has[end.Lane()], end.Lane().First()), end); err != nil {
			return err
		}
	}
	if err := s.flush(); err != nil {
		return err
	}
	s.entry = last
	return s.flush()
}

type snapshot struct {
	entry
	queue   *queue.Queue
	reader  store.Reader
	waits   map[index.Seq]int64
	out     io.Writer
	message []byte
}

func (s *snapshot) flush() error {
	if s.empty() {
		return nil
	}
	data := s.end()
	s.data = s.data[:0]
	_, err := (&net.Buffers{appendNumbers(nil, uint64(len(data))), data}).WriteTo(s.out)
	return err
}

// lane covers the messages below end, of which the receiver has had those below has.
func (s *snapshot) lane(has, end index.Seq) (err error) {
	q, next := s.queue, end.Lane().First()
	for from := next; from < end && err == nil; {
		q.Lock()
		view := q.Stored.Index.View(from)
		q.Unlock()
		if view == nil {
			break
		}
		from = view.End()
		var listed []index.Listed
		listed, err = view.List()
		for i := 0; i < len(listed) && listed[i].Item.Seq < end && err == nil; i++ {
			item := &listed[i].Item
			var kept bool
			kept, err = s.add(item, listed[i].Deadline, item.Seq < has)
			if kept {
				s.gap(next, item.Seq)
				next = item.Seq + 1
			}
		}
		view.Close()
	}
	if err == nil && max(next, has) < end { // the receiver's lane must end where this one does, so it gets a last message to settle
		s.placeholder(end - 1)
	}
	s.gap(next, end)
	return err
}

func (s *snapshot) gap(from, to index.Seq) {
	if from < to {
		s.settle(from, uint64(to-from))
	}
}

// add reports false for a message that has been settled meanwhile.
func (s *snapshot) add(item *index.Item, deadline int64, had bool) (kept bool, err error) {
	q := s.queue
	if len(s.data) >= entryBytes {
		if err := s.flush(); err != nil {
			return false, err
		}
	}
	if !had {
		var p message.Message
		if item.Offset == 0 {
			q.Lock()
			settled := !q.Stored.Index.Holds(item.Seq)
			q.Unlock()
			if settled {
				return false, nil
			}
		}
		if err := s.reader.Read(&q.Stored, item, &p); store.IsLoss(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		s.message = p.AppendTo(s.message[:0])
		s.enqueue(item.Seq, s.wall(deadline), 0, message.GroupOf(p.Headers()).Grouped, s.message)
	}
	if until := s.waits[item.Seq]; until != 0 || item.Returns > 0 {
		s.returned(item.Seq, item.Size, item.Returns, s.wall(until))
	}
	return true, nil
}

// Restore implements consensus.Machine.
func (m *machine) Restore(from io.Reader) error {
	m.ahead = foresight{} // the entries that it has seen may never be applied
	in := bufio.NewReader(from)
	var data bytes.Buffer
	for {
		size, err := binary.ReadUvarint(in)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || size > consensus.MaxData {
			return cmp.Or(err, errBadEntry)
		}
		data.Reset()
		if _, err := io.CopyN(&data, in, int64(size)); err != nil {
			return fmt.Errorf("a snapshot ends early: %w", err)
		}
		if _, err := m.Apply(0, data.Bytes(), false); err != nil {
			return err
		}
	}
}
