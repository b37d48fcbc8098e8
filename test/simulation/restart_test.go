package simulation

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/test/internal/target"
)

// scene is a real client whose broker can be restarted.
type scene struct {
	*target.Chan
	t     *testing.T
	crash bool
	disk  *simdisk.Disk
	rig   *rig.Rig
}

func (s *scene) start(ahead time.Duration) {
	s.rig = rig.Start(s.t, rig.Options{Dirs: s.disk.Dir, SegmentSize: 32 << 10, Now: func() int64 { return time.Now().Add(ahead).UnixMilli() }})
	s.Chan = target.DialURL(s.t, s.rig.URL, amqp.Config{}).Open()
}

// restart sets the clock of the broker's timers ahead of the real one.
func (s *scene) restart(ahead time.Duration) {
	s.must(s.ExchangeDeclarePassive("amq.direct", "", false, false, false, false, nil)) // all that was sent has taken effect
	if s.crash {
		s.must(s.rig.Sync())
	} else {
		s.must(s.rig.Stop())
	}
	s.disk = s.disk.Crash(rand.New(rand.NewPCG(1, 2)))
	s.start(ahead)
}

func (s *scene) must(err error) {
	s.t.Helper()
	target.Must(s.t, err)
}

func (s *scene) queue(name string, args amqp.Table) {
	_, err := s.QueueDeclare(name, true, false, false, false, args)
	s.must(err)
}

// declareWithDeadLetters declares "q", whose dead letters go to "dead".
func (s *scene) declareWithDeadLetters(args amqp.Table) {
	args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", "dead"
	s.queue("dead", nil)
	s.queue("q", args)
}

func (s *scene) exchange(name, kind string, args amqp.Table) {
	s.must(s.ExchangeDeclare(name, kind, true, false, false, false, args))
}

func stored(body string, headers amqp.Table) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body), Headers: headers}
}

func (s *scene) put(bodies ...string) {
	for _, body := range bodies {
		s.Send("", "q", stored(body, nil))
	}
}

func (s *scene) expect(queue string, bodies ...string) []amqp.Delivery {
	s.t.Helper()
	s.AwaitDepth(queue, len(bodies))
	got := s.Drain(queue)
	target.ExpectBodies(s.t, got, bodies...)
	return got
}

func (s *scene) expectHeader(d amqp.Delivery, name string, want any) {
	s.t.Helper()
	if got := d.Headers[name]; got != want {
		s.t.Fatalf("%s is %v, want %v", name, got, want)
	}
}

func (s *scene) expectNack(m amqp.Publishing) {
	s.t.Helper()
	s.must(s.Confirm(false))
	confirm, err := s.PublishWithDeferredConfirm("", "q", false, false, m)
	s.must(err)
	if target.Confirmed(s.t, confirm) {
		s.t.Fatal("the queue took the message")
	}
}

const hour = 3_600_000

var queueRules = map[string]func(s *scene){
	"transaction": func(s *scene) {
		s.queue("q", nil)
		s.put("acked", "rolled back")
		tx := s.Conn.Open()
		s.must(tx.Tx())
		s.must(tx.Take("q", false).Ack(false))
		s.must(tx.Publish("", "q", false, false, stored("committed", nil)))
		s.must(tx.TxCommit())
		s.must(tx.Take("q", false).Ack(false))
		s.must(tx.Publish("", "q", false, false, stored("open", nil)))
		s.restart(0)
		s.expect("q", "rolled back", "committed")
	},
	"priority": func(s *scene) {
		s.queue("q", amqp.Table{"x-max-priority": 5})
		for i, priority := range []uint8{1, 5, 200, 0, 1} {
			m := stored(strconv.Itoa(i), nil)
			m.Priority = priority
			s.Send("", "q", m)
			if i == 3 {
				s.restart(0)
			}
		}
		s.expect("q", "1", "2", "0", "4", "3")
	},
	"expiry": func(s *scene) {
		s.declareWithDeadLetters(amqp.Table{"x-message-ttl": 3 * hour})
		s.put("by queue")
		s.Send("", "q", amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("by message"), Expiration: strconv.Itoa(hour)})
		s.restart(2 * time.Hour)
		s.expectHeader(s.expect("dead", "by message")[0], "x-first-death-reason", "expired")
		s.restart(4 * time.Hour)
		s.expect("dead", "by queue")
	},
	"unused queue": func(s *scene) {
		s.queue("q", amqp.Table{"x-expires": hour})
		s.restart(0)
		_, err := s.Conn.Open().QueueDeclare("q", true, false, false, false, nil)
		if err == nil {
			s.t.Fatal("the queue has lost its x-expires")
		}
	},
	"death history": func(s *scene) {
		s.queue("q", amqp.Table{"x-dead-letter-exchange": ""})
		s.put("a")
		s.must(s.Take("q", false).Reject(false))
		s.AwaitDepth("q", 1)
		s.restart(0)
		s.must(s.Take("q", false).Reject(false))
		deaths := s.expect("q", "a")[0].Headers["x-death"].([]any)
		s.expectHeader(amqp.Delivery{Headers: deaths[0].(amqp.Table)}, "count", int64(2))
	},
	"drop head": func(s *scene) {
		s.declareWithDeadLetters(amqp.Table{"x-max-length": 2})
		s.put("a", "b")
		s.restart(0)
		s.put("c")
		s.expect("dead", "a")
		s.expect("q", "b", "c")
	},
	"reject publish by bytes": func(s *scene) {
		s.declareWithDeadLetters(amqp.Table{"x-max-length-bytes": 5, "x-overflow": "reject-publish-dlx"})
		s.put("abc", "de")
		s.restart(0)
		s.expectNack(stored("f", nil))
		s.restart(0)
		s.expect("dead", "f")
		s.expect("q", "abc", "de")
	},
	"delivery count and limit": func(s *scene) {
		s.declareWithDeadLetters(amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1})
		s.put("a")
		s.must(s.Take("q", false).Reject(true))
		s.restart(0)
		d := s.Take("q", false)
		s.expectHeader(d, "x-delivery-count", int64(1))
		s.must(d.Reject(true))
		s.expectHeader(s.expect("dead", "a")[0], "x-first-death-reason", "delivery_limit")
	},
	"retry delay": func(s *scene) {
		s.queue("q", amqp.Table{"x-retry-delay": hour})
		s.put("waits", "next")
		s.must(s.Take("q", false).Reject(true))
		s.restart(0)
		target.ExpectBodies(s.t, s.Drain("q"), "next")
		s.restart(2 * time.Hour)
		target.ExpectBodies(s.t, []amqp.Delivery{s.Take("q", true)}, "waits")
	},
	"deduplication": func(s *scene) {
		s.queue("q", amqp.Table{"x-message-deduplication": true})
		key := amqp.Table{"x-deduplication-header": "k"}
		s.Send("", "q", stored("first", key))
		s.restart(0)
		s.expectNack(stored("second", key))
		s.expect("q", "first")
	},
	"single active consumer": func(s *scene) {
		s.queue("q", amqp.Table{"x-single-active-consumer": true})
		s.restart(0)
		active, _ := s.Subscribe("q", true, nil), s.Subscribe("q", true, nil)
		s.put("a", "b")
		target.ExpectBodies(s.t, target.ReceiveN(s.t, active, 2), "a", "b")
	},
}

var exchangeRules = map[string]func(s *scene){
	"delayed message": func(s *scene) {
		s.queue("q", nil)
		s.exchange("x", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"})
		s.Bind("q", "k", "x", nil)
		s.Send("x", "k", stored("later", amqp.Table{"x-delay": 3 * hour}))
		s.Send("x", "k", stored("sooner", amqp.Table{"x-delay": hour}))
		s.restart(2 * time.Hour)
		s.expect("q", "sooner")
		s.restart(4 * time.Hour)
		s.expect("q", "later")
	},
	"exchange binding and alternate": func(s *scene) {
		s.queue("q", nil)
		s.exchange("x", "direct", amqp.Table{"alternate-exchange": "spare"})
		s.exchange("spare", "fanout", nil)
		s.must(s.ExchangeBind("amq.fanout", "", "spare", false, nil))
		s.Bind("q", "", "amq.fanout", nil)
		s.restart(0)
		s.Send("x", "nowhere", stored("a", nil))
		s.expect("q", "a")
	},
	"BCC of a dead letter": func(s *scene) {
		s.queue("dead", nil)
		s.queue("q", amqp.Table{"x-dead-letter-exchange": "amq.direct"})
		s.Bind("dead", "blind", "amq.direct", nil)
		s.Send("", "q", stored("a", amqp.Table{"BCC": []any{"blind"}}))
		s.restart(0)
		s.must(s.Take("q", false).Reject(false))
		s.expectHeader(s.expect("dead", "a")[0], "BCC", nil)
	},
	"consistent hash": func(s *scene) {
		s.exchange("x", "x-consistent-hash", nil)
		queues := []string{"c", "a", "b"}
		for _, queue := range queues {
			s.queue(queue, nil)
			s.Bind(queue, "1", "x", nil)
		}
		spread := func() {
			for key := range 20 {
				s.Send("x", strconv.Itoa(key), stored(strconv.Itoa(key), nil))
			}
		}
		spread()
		s.restart(0)
		spread()
		for _, queue := range queues {
			got := s.Drain(queue)
			target.ExpectBodies(s.t, got[len(got)/2:], target.Bodies(got[:len(got)/2])...)
		}
	},
}

func TestRulesSurviveARestart(t *testing.T) {
	for _, rules := range []map[string]func(*scene){queueRules, exchangeRules} {
		for name, rule := range rules {
			for how, crash := range map[string]bool{"stop": false, "power loss": true} {
				t.Run(name+"/"+how, func(t *testing.T) {
					s := &scene{t: t, crash: crash, disk: simdisk.New(simdisk.Options{})}
					s.start(0)
					rule(s)
				})
			}
		}
	}
}
