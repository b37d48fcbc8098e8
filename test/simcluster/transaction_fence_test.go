package simcluster_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

// stalledMove is a commit that has booked its room in the empty queue "out", and waits for its ack to be prepared in "in".
type stalledMove struct {
	*simcluster.Cluster
	client, source, destination, observer *simcluster.Node
	answer                                chan error
}

// withStalledMove pauses the source's node.
func withStalledMove(t *testing.T, test func(*testing.T, stalledMove)) {
	t.Parallel()
	simcluster.Run(t, func(t *testing.T) {
		c := simcluster.Start(t, 5, simcluster.Options{})
		m := stalledMove{c, c.Nodes[0], c.Nodes[1], c.Nodes[2], c.Nodes[4], make(chan error, 1)}
		declare(t, m.source, "in", nil)
		declare(t, m.destination, "out", nil)
		target.Must(t, beginSending(t, m.observer, "in", "out").TxCommit()) // so the observer leads the transaction log
		observer, ch := m.observer.Open(), m.client.Open()
		observer.Send("", "in", persistent("moved"))
		target.Must(t, ch.Tx())
		beginMove(t, ch, "in", "out")
		target.Must(t, ch.TxCommit())
		target.ExpectBodies(t, observer.Drain("out"), "m", "m")
		c.Advance(2 * time.Second) // so that no crash brings those back

		beginMove(t, ch, "in", "out")
		m.source.Pause()
		go func() { m.answer <- ch.TxCommit() }()
		c.Advance(20 * time.Millisecond)
		test(t, m)
	})
}

func deleteIfEmpty(n *simcluster.Node, queue string) error {
	_, err := n.Open().QueueDelete(queue, false, true, false)
	return err
}

func TestAQueueIsNotEmptyWhileTheLogHasMessagesForIt(t *testing.T) {
	for _, clientIsLost := range []bool{false, true} {
		t.Run(fmt.Sprint("the client's node is lost: ", clientIsLost), func(t *testing.T) {
			withStalledMove(t, func(t *testing.T, m stalledMove) {
				m.destination.Pause()
				m.source.Resume()
				m.Advance(50 * time.Millisecond)
				if clientIsLost {
					m.client.Kill()
				}
				m.destination.LosePower()
				m.Advance(5 * time.Second) // the log now tries only once a second
				m.destination.Start()
				if err := deleteIfEmpty(m.destination, "out"); !isPreconditionFailure(err) {
					t.Fatalf("the deletion gives %v", err)
				}
				m.Advance(2 * time.Second)
				target.ExpectBodies(t, m.observer.Open().Drain("in"))
				target.ExpectBodies(t, m.observer.Open().Drain("out"), "moved")
				target.Must(t, deleteIfEmpty(m.destination, "out"))
			})
		})
	}
}

func TestACommitThatHasLostItsBookingIsUndoneIfTheQueueHasGone(t *testing.T) {
	for _, logChangesLeader := range []bool{false, true} {
		t.Run(fmt.Sprint("the log changes its leader: ", logChangesLeader), func(t *testing.T) {
			withStalledMove(t, func(t *testing.T, m stalledMove) {
				m.client.Pause()
				m.source.Resume()
				m.destination.Kill()
				m.destination.Start()
				target.Must(t, deleteIfEmpty(m.destination, "out"))
				if logChangesLeader {
					m.observer.Stop()
					m.observer.Start()
				}
				m.client.Resume()
				if err := target.Receive(t, m.answer); !isPreconditionFailure(err) {
					t.Errorf("the commit gives %v", err)
				}
				m.Advance(2 * time.Second)
				target.ExpectBodies(t, m.observer.Open().Drain("in"), "moved")
			})
		})
	}
}

func TestACommitIsNotHinderedByTheDeletionOfAnotherQueue(t *testing.T) {
	withStalledMove(t, func(t *testing.T, m stalledMove) {
		m.client.Pause()
		m.source.Resume()
		declare(t, m.destination, "other", nil)
		target.Must(t, deleteIfEmpty(m.destination, "other"))
		m.client.Resume()
		target.Must(t, target.Receive(t, m.answer))
		target.ExpectBodies(t, m.observer.Open().Drain("out"), "moved")
		target.Must(t, deleteIfEmpty(m.destination, "out"))
	})
}

func TestANodeThatHasMissedTheCreationOfTheLogDeletesNothingForBeingEmpty(t *testing.T) {
	t.Parallel()
	simcluster.Run(t, func(t *testing.T) {
		c := simcluster.Start(t, 5, simcluster.Options{})
		client, source, destination := c.Nodes[3], c.Nodes[1], c.Nodes[2]
		declare(t, source, "in", nil)
		declare(t, destination, "out", nil)
		declare(t, client, "a", nil)
		declare(t, source, "b", nil)
		client.Open().Send("", "in", persistent("moved"))
		c.Advance(2 * time.Second)
		destination.HangDisk("raft")
		target.Must(t, beginSending(t, client, "a", "b").TxCommit()) // which creates the log

		ch := client.Open()
		target.Must(t, ch.Tx())
		beginMove(t, ch, "in", "out")
		source.Pause()
		go func() { _ = ch.TxCommit() }() // which is decided, whatever its answer
		c.Advance(20 * time.Millisecond)
		destination.Pause()
		source.Resume()
		c.Advance(50 * time.Millisecond)
		destination.LosePower()
		c.Advance(5 * time.Second)

		c.Partition(destination)
		destination.ReleaseDisk()
		if deleteIfEmpty(destination.Start(), "out") == nil {
			t.Error("a minority deleted the queue")
		}
		c.Heal()
		c.Advance(25 * time.Second)
		target.ExpectBodies(t, client.Open().Drain("in"))
		target.ExpectBodies(t, client.Open().Drain("out"), "moved")
	})
}
