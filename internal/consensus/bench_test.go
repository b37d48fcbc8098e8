package consensus

import (
	"fmt"
	"testing"

	"github.com/leveretmq/leveret/segment"
)

// sink is a machine that only returns the leader's credit.
type sink struct {
	list
	credit chan struct{}
}

func (s *sink) Apply(_ uint64, _ []byte, own bool) (result, failure error) {
	if own {
		<-s.credit
	}
	return nil, nil
}

func diskRig(b *testing.B, noSync bool) *rig {
	dirs := []string{1: b.TempDir(), b.TempDir(), b.TempDir()}
	r := newRig(b)
	r.sizes, r.dir = realSizes, func(node uint32) segment.FS { return segment.Dir(dirs[node]) }
	for _, id := range trio {
		r.open(id.Node(), func(o *Options) { o.NoSync = noSync })
	}
	return r
}

// BenchmarkReplicate runs three nodes in one process, on one real disk. The rate is of the leader's entries.
func BenchmarkReplicate(b *testing.B) {
	for _, noSync := range []bool{false, true} {
		for _, c := range []struct{ size, window int }{{100, 1}, {100, 1000}, {64 << 10, 256}, {1 << 20, 16}} {
			b.Run(fmt.Sprintf("sync=%v/size=%d/window=%d", !noSync, c.size, c.window), func(b *testing.B) {
				r, credit := diskRig(b, noSync), make(chan struct{}, c.window)
				var lists []*list
				for _, id := range trio {
					s := &sink{credit: credit}
					s.Group = r.hosts[id.Node()].Load().Start(GroupOptions{Self: id, Founders: trio, Machine: s})
					lists = append(lists, &s.list)
				}
				leader, leaderTerm := r.leader(lists...)
				data := make([]byte, c.size) // never changed, so it can be given again
				b.SetBytes(int64(c.size))
				b.ReportAllocs()
				b.ResetTimer()
				for range b.N {
					credit <- struct{}{}
					leader.Propose(leaderTerm, data)
				}
				for range c.window {
					credit <- struct{}{}
				}
				b.StopTimer()
				b.ReportMetric(float64(len(leader.host.wal.log.Segments())), "segments")
			})
		}
	}
}

// BenchmarkFailover times the election of 5,000 leaders after the node that led them all has gone.
func BenchmarkFailover(b *testing.B) {
	for range b.N {
		b.StopTimer()
		r := diskRig(b, false)
		var groups [][]*list
		for id := range uint64(5000) {
			groups = append(groups, r.startTrio(id))
		}
		for _, lists := range groups {
			r.leader(lists...)
		}
		b.StartTimer()
		r.hosts[1].Store(nil)
		defer func() { _ = groups[0][0].host.Close() }()
		r.tell(1, false)
		for _, lists := range groups {
			r.leader(lists[1:]...)
		}
	}
}
