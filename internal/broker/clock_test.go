package broker

import (
	"fmt"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/message"
)

const (
	minute = 60_000
	hour   = 60 * minute
)

// reboot starts a new process, whose steady time begins at the wall clock's.
func (r *rig) reboot(crash bool, downtime int64) {
	r.restartWith(crash, func() { r.now, r.stepped = r.now+r.stepped+downtime, 0 })
}

func (r *rig) expectDepth(queue string, want int) {
	r.Helper()
	q := r.broker.Queue("/", queue)
	if q == nil {
		r.Fatalf("the queue %s is gone", queue)
	}
	if got := q.Info().Ready; got != want {
		r.Fatalf("%s has %d messages, want %d", queue, got, want)
	}
}

func TestDeadlinesKeepTheirLengthWhenTheClockIsSet(t *testing.T) {
	for _, step := range []int64{hour, -hour} {
		for _, stop := range []string{"none", "clean", "crash"} {
			t.Run(fmt.Sprint(step, " ", stop), func(t *testing.T) {
				r := newRig(t, nil)
				r.advance(10 * hour)
				_, err := r.client.DeleteQueue("q", false, false)
				r.must(err)
				r.declare("q", numberArguments(map[string]int64{"x-message-ttl": 10 * minute, "x-expires": 30 * minute}))
				r.publish(letter("before"))
				r.stepped = step
				r.advance(minute)
				r.publish(letter("after"))
				if stop == "none" {
					r.advance(minute)
				} else {
					r.reboot(stop == "crash", minute)
				}
				r.advance(7 * minute)
				r.expectDepth("q", 2)
				r.advance(minute + 20)
				r.expectDepth("q", 1)
				r.advance(minute)
				r.expectDepth("q", 0)
				r.advance(30 * minute)
				if r.broker.Queue("/", "q") != nil {
					t.Error("the unused queue is still there")
				}
			})
		}
	}
}

func TestDeadlinesComeOnAMachineThatBootsWithItsClockBehind(t *testing.T) {
	r := newRig(t, numberArguments(map[string]int64{"x-message-ttl": minute}))
	r.advance(10 * hour)
	r.publish(letter("m"))
	r.reboot(false, -9*hour)
	r.stepped = 9 * hour
	r.advance(minute / 2)
	r.expectDepth("q", 1)
	r.advance(minute)
	r.expectDepth("q", 0)
}

func TestADeathIsDatedByTheWallClock(t *testing.T) {
	r := newRig(t, frame.AppendField(frame.AppendField(nil, "x-dead-letter-exchange", frame.String("")), "x-dead-letter-routing-key", frame.String("dead")))
	r.declare("dead", nil)
	r.publish(letter("m"))
	r.stepped = hour
	r.advance(1000)
	_, err := r.client.Get("q", 1, Reject, -1)
	r.must(err)
	dead, err := r.client.Get("dead", 1, Ack, -1)
	r.must(err)
	history, _ := dead[0].Properties.Headers.Get("x-death")
	var dates []int64
	for death := range history.Items() {
		seconds, _ := message.Field(death, "time").Timestamp()
		dates = append(dates, seconds)
	}
	if want := (r.now + hour) / 1000; len(dates) != 1 || dates[0] != want {
		t.Errorf("it died at %v, want %d", dates, want)
	}
}
