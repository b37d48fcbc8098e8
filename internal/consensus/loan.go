package consensus

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/buffers"
)

// loan is a buffer, of a proposal or a received frame, in which slots have their data. Only the loop touches it.
//
// It is used again once all those slots are both durable and applied, for then neither Raft, the log's writer nor a job can reach it.
// A slot that ends in any other way never repays, which leaves the buffer to the collector.
type loan struct {
	buffer  []byte
	holders int
}

// lend makes holders of the slots that Raft has just made of some entries.
func (r *replica) lend(l *loan, entries ...*pb.Entry) {
	for _, e := range entries {
		for _, s := range r.between(e.GetIndex()-1, e.GetIndex()) {
			if len(s.data) > 0 && len(e.Data) > 0 && &s.data[0] == &e.Data[0] {
				s.loan = l
				l.holders++
			}
		}
	}
}

// repay ends one hold on a loan, which may be nil.
func (h *Host) repay(l *loan) {
	if l == nil {
		return
	}
	l.holders--
	if l.holders == 0 {
		h.repaid = append(h.repaid, l.buffer)
	}
}

// recycle waits for the end of the turn, whose frames may borrow from the buffers.
func (h *Host) recycle() {
	for _, buffer := range h.repaid {
		buffers.Put(buffer)
	}
	clear(h.repaid)
	h.repaid = h.repaid[:0]
}
