package crash_test

import (
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

// diskUse ignores errors because files vanish while it walks.
func diskUse(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}

func TestSettledMessagesGiveBackTheirDisk(t *testing.T) {
	t.Parallel()
	const count, size = 400, 1 << 20
	dir := t.TempDir()
	broker := process.Start(t, "--data-dir", dir, "--no-sync")
	ch := broker.Open()
	declareQueue(t, ch, "slow")
	declareQueue(t, ch, "bulk")
	store(ch, "", "slow", "oldest")
	body := make([]byte, size) // random, so that compression cannot pass for reclaiming
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	for range count {
		ch.Send("", "bulk", amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
	}
	full := diskUse(dir)

	target.Must(t, ch.Qos(8, 0, false))
	deliveries := ch.Subscribe("bulk", false, nil)
	for range count {
		target.Must(t, target.Receive(t, deliveries).Ack(false))
	}
	target.Eventually(t, "half of the settled bytes to be freed", func() bool { return diskUse(dir) < full-count*size/2 })

	broker.Kill()
	target.ExpectBodies(t, process.Start(t, "--data-dir", dir).Open().Drain("slow"), "oldest")
}
