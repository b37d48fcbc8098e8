package conformance_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestHandshakeAnnouncesRabbitMQ(t *testing.T) {
	t.Parallel()
	conn := target.Dial(t)
	if conn.Major != 0 || conn.Minor != 9 || !slices.Equal(conn.Locales, []string{"en_US"}) {
		t.Errorf("version %d-%d with locales %q, want 0-9 with en_US", conn.Major, conn.Minor, conn.Locales)
	}
	for key, prefix := range map[string]string{
		"product": "RabbitMQ", "version": "4.2.", "platform": "", "information": "", "cluster_name": "",
	} {
		if got, _ := conn.Properties[key].(string); got == "" || !strings.HasPrefix(got, prefix) {
			t.Errorf("server property %s = %q, want text that starts with %q", key, got, prefix)
		}
	}
	capabilities, _ := conn.Properties["capabilities"].(amqp.Table)
	for _, name := range []string{
		"publisher_confirms", "basic.nack", "consumer_cancel_notify", "authentication_failure_close", "per_consumer_qos",
	} {
		if capabilities[name] != true {
			t.Errorf("capability %s = %v, want true", name, capabilities[name])
		}
	}
}

func TestHandshakeOffersRabbitMQsTuning(t *testing.T) {
	t.Parallel()
	want := raw.Tuning{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60}
	if got := raw.Connect(t, target.URL(t)).LogIn(); got != want {
		t.Errorf("offered %+v, want %+v", got, want)
	}
}

func TestHandshakeInAnyPieces(t *testing.T) {
	t.Parallel()
	for name, piece := range map[string]int{"one write": 1 << 20, "single bytes": 1, "three bytes": 3} {
		runParallel(t, name, func(t *testing.T) {
			c := raw.Connect(t, target.URL(t))
			queue := target.Name(t)
			session := raw.Encode([]byte(raw.ProtocolHeader), raw.Heartbeat(), raw.StartOk("PLAIN", raw.PlainGuest),
				raw.TuneOk(raw.Usual), raw.OpenVhost(target.Vhost(t)), raw.OpenChannel(1),
				raw.Declare(1, queue, raw.Exclusive), raw.Message(1, queue, "hello"), raw.Get(1, queue))
			for part := range slices.Chunk(session, piece) {
				c.Send(part)
			}
			for _, id := range []raw.ID{raw.ConnectionStart, raw.ConnectionTune, raw.ConnectionOpenOk} {
				c.Expect(0, id)
			}
			for _, id := range []raw.ID{raw.ChannelOpenOk, raw.QueueDeclareOk, raw.BasicGetOk} {
				c.Expect(1, id)
			}
			if _, body := c.ReadContent(); body != "hello" {
				t.Errorf("got %q, want hello", body)
			}
		})
	}
}

func TestProtocolHeaderOfAMQP09IsServed(t *testing.T) {
	t.Parallel()
	c := raw.Connect(t, target.URL(t))
	c.Call([]byte("AMQP\x01\x01\x00\x09"), 0, raw.ConnectionStart)
	c.Call(raw.StartOk("PLAIN", raw.PlainGuest), 0, raw.ConnectionTune)
}

func TestProtocolHeaderRefused(t *testing.T) {
	t.Parallel()
	const amqp10 = "RabbitMQ offers AMQP 1.0 here, which Leveret does not speak"
	for _, tc := range []struct{ name, header, differs string }{
		{"0-9-0", "AMQP\x00\x00\x09\x00", ""},
		{"0-10", "AMQP\x00\x00\x0a\x00", ""},
		{"0-8", "AMQP\x01\x01\x08\x00", amqp10},
		{"1.0", "AMQP\x00\x01\x00\x00", amqp10},
		{"1.0 with SASL", "AMQP\x03\x01\x00\x00", amqp10},
		{"HTTP", "GET / HTTP/1.1\r\n\r\n", amqp10},
		{"noise", "\xff\xfe\xfd\xfc\xfb\xfa\xf9\xf8", amqp10},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			if tc.differs != "" {
				target.Differs(t, tc.differs)
			}
			c := raw.Connect(t, target.URL(t))
			c.Send([]byte(tc.header))
			if got := c.Rest(); got != raw.ProtocolHeader {
				t.Errorf("answered %q, want %q", got, raw.ProtocolHeader)
			}
		})
	}
}

func TestLogin(t *testing.T) {
	t.Parallel()
	responses := map[string]func(user, password string) string{
		"PLAIN": func(user, password string) string { return "\x00" + user + "\x00" + password },
		"AMQPLAIN": func(user, password string) string {
			return string(raw.Encode(raw.Field("LOGIN", 'S', raw.Long(user)), raw.Field("PASSWORD", 'S', raw.Long(password))))
		},
	}
	for mechanism, response := range responses {
		runParallel(t, mechanism+" accepted", func(t *testing.T) {
			c := raw.Connect(t, target.URL(t))
			offer := string(c.Call([]byte(raw.ProtocolHeader), 0, raw.ConnectionStart))
			if !strings.Contains(offer, mechanism) {
				t.Errorf("connection.start %q does not offer %s", offer, mechanism)
			}
			c.Call(raw.StartOk(mechanism, response("guest", "guest")), 0, raw.ConnectionTune)
		})
		for name, login := range map[string][2]string{
			"wrong password": {"guest", "guess"}, "empty password": {"guest", ""}, "unknown user": {"nobody", "guest"},
		} {
			runParallel(t, mechanism+" "+name, func(t *testing.T) {
				c := raw.Connect(t, target.URL(t)).Greet()
				c.Send(raw.StartOk(mechanism, response(login[0], login[1]), "authentication_failure_close"))
				c.ExpectClose(0, 403, "ACCESS_REFUSED - Login was refused using authentication mechanism "+
					mechanism+". For details see the broker logfile.", 0)
			})
		}
	}
	runParallel(t, "refused in silence without authentication_failure_close", func(t *testing.T) {
		c := raw.Connect(t, target.URL(t)).Greet()
		c.Send(raw.StartOk("PLAIN", "\x00guest\x00guess"))
		if got := c.Rest(); got != "" {
			t.Errorf("answered %q, want only a hang-up", got)
		}
	})
}

func TestHandshakeRefusedBeforeLogin(t *testing.T) {
	t.Parallel()
	for name, frames := range map[string][]byte{
		"unknown mechanism":         raw.StartOk("NOPE", raw.PlainGuest),
		"malformed PLAIN":           raw.StartOk("PLAIN", "guest"),
		"malformed AMQPLAIN":        raw.StartOk("AMQPLAIN", "\x05LOG"),
		"AMQPLAIN without password": raw.StartOk("AMQPLAIN", string(raw.Field("LOGIN", 'S', raw.Long("guest")))),
		"login skipped":             raw.Encode(raw.TuneOk(raw.Usual), raw.OpenVhost("/")),
		"going on after a refusal":  raw.Encode(raw.StartOk("PLAIN", "\x00guest\x00x"), raw.TuneOk(raw.Usual), raw.OpenVhost("/")),
		"channel frame":             raw.OpenChannel(1),
		"frame of 1 MiB announced":  raw.Encode(raw.TypeMethod, uint16(0), uint32(1<<20)),
	} {
		runParallel(t, name, func(t *testing.T) {
			c := raw.Connect(t, target.URL(t)).Greet()
			began := time.Now()
			c.Send(frames)
			c.ExpectHangUp()
			if waited := time.Since(began); waited > 9*time.Second {
				t.Errorf("hung up after %v, so only by the handshake deadline", waited)
			}
		})
	}
}

func TestTuningRefused(t *testing.T) {
	t.Parallel()
	for name, tuning := range map[string]raw.Tuning{
		"frame_max under the minimum": {ChannelMax: 2047, FrameMax: 4095},
		"frame_max over the offer":    {ChannelMax: 2047, FrameMax: 131073},
		"channel_max over the offer":  {ChannelMax: 2048, FrameMax: 131072},
	} {
		runParallel(t, name, func(t *testing.T) {
			c := raw.Connect(t, target.URL(t))
			c.LogIn()
			c.Send(raw.TuneOk(tuning), raw.OpenVhost(target.Vhost(t)))
			c.ExpectHangUp()
		})
	}
}

func TestUnknownVhostIsRefused(t *testing.T) {
	t.Parallel()
	for _, vhost := range []string{"no-such-vhost", ""} {
		c := raw.Connect(t, target.URL(t))
		c.LogIn()
		c.Send(raw.TuneOk(raw.Usual), raw.OpenVhost(vhost))
		c.ExpectClose(0, 530, "NOT_ALLOWED - vhost "+vhost+" not found", raw.ConnectionOpen)
		c.Send(raw.Method(0, raw.ConnectionCloseOk))
		c.ExpectHangUp()
	}
}

func TestChannelBeforeVhostIsRefused(t *testing.T) {
	t.Parallel()
	c := raw.Connect(t, target.URL(t))
	c.LogIn()
	c.Send(raw.TuneOk(raw.Usual), raw.OpenChannel(1))
	c.ExpectHangUp()
}

// The connections share one test so that they wait out the deadline together.
func TestHandshakeDeadline(t *testing.T) {
	t.Parallel()
	url := target.URL(t)
	established := raw.Dial(t)
	began := time.Now()
	silent, halfHeader := raw.Connect(t, url), raw.Connect(t, url)
	halfHeader.Send([]byte("AMQ"))
	greeted := raw.Connect(t, url).Greet()
	tuned := raw.Connect(t, url)
	tuned.LogIn()
	tuned.Send(raw.TuneOk(raw.Usual))

	silent.Rest()
	if waited := time.Since(began); waited < 9*time.Second {
		t.Errorf("hung up after %v, want 10 s", waited)
	}
	halfHeader.Rest()
	greeted.ExpectHangUp()
	tuned.ExpectHangUp()
	established.Sync(1)
}
