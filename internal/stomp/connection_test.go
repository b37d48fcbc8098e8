package stomp_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/stomp"
)

func start(t *testing.T) (*rig.Rig, *simdisk.Disk) {
	t.Parallel()
	disk := simdisk.New(simdisk.Options{})
	return rig.Start(t, rig.Options{Dirs: disk.Dir}), disk
}

func TestNothingIsDoneBeforeLogin(t *testing.T) {
	r, _ := start(t)
	send := encode("SEND", "m", "destination:/queue/q")
	for text, message := range map[string]string{
		send: "Illegal command",
		encode("CONNECT", "", "accept-version:2.0") + send:           "Version mismatch",
		encode("CONNECT", "", "login:guest", "passcode:no") + send:   "Bad CONNECT",
		encode("CONNECT", "", "login:somebody") + send:               "Bad CONNECT",
		encode("CONNECT", "", "host:elsewhere") + send:               "Bad CONNECT",
		encode("CONNECT", "", "heart-beat:1") + send:                 "Bad CONNECT",
		encode("CONNECT", "", "k:"+strings.Repeat("v", 8<<10)):       "Malformed frame",
		"POST / HTTP/1.1\r\n\r\n\x00" + encode("CONNECT", "") + send: "Illegal command",
	} {
		c := dial(t, r.STOMPAddress)
		c.write(text)
		c.expect("ERROR", "message:"+message)
		c.expectEnd()
	}
	if queues := r.Queues(""); len(queues) > 0 {
		t.Errorf("a stranger made %v", queues)
	}
}

func TestOlderVersionsAcknowledgeByMessageID(t *testing.T) {
	r, _ := start(t)
	for version, offer := range map[string][]string{"1.0": nil, "1.1": {"accept-version:1.0,1.1"}} {
		c := dial(t, r.STOMPAddress)
		c.send("CONNECT", "", offer...)
		c.expect("CONNECTED", "version:"+version)
		c.do("SEND", "m", "destination:/queue/q")
		c.send("SUBSCRIBE", "", "destination:/queue/q", "ack:client")
		c.do("ACK", "", "message-id:"+c.expect("MESSAGE", "ack:", "subscription:").headers["message-id"])
		c.do("UNSUBSCRIBE", "", "destination:/queue/q")
		c.do("DISCONNECT", "")
		c.expectEnd()
	}
	connect(t, r.STOMPAddress).expectQueued("q")
}

func TestConnectionOutlivesAMistake(t *testing.T) {
	r, _ := start(t)
	c := connect(t, r.STOMPAddress)
	long := strings.Repeat("x", 256)
	for message, frames := range map[string][][]string{
		"Bad command":           {{"HELLO"}},
		"Missing destination":   {{"SEND"}, {"SUBSCRIBE", "id:1"}},
		"Unknown destination":   {{"SEND", "destination:/queues/q"}},
		"No subscription found": {{"UNSUBSCRIBE", "id:1"}},
		"Missing Header":        {{"SUBSCRIBE", "destination:/topic/t", "durable:true"}},
		"Missing transaction":   {{"BEGIN"}, {"COMMIT"}},
		"Bad transaction":       {{"ABORT", "transaction:t"}, {"SEND", "destination:/topic/t", "transaction:t"}},
		"Invalid destination": {
			{"SEND", "destination:/queue/"}, {"SEND", "destination:/topic/a/b"}, {"SEND", "destination:/exchange//k"},
			{"SEND", "destination:/temp-queue/t"}, {"SEND", "destination:/queue/" + long}, {"SEND", "destination:/queue/\xff"},
		},
		"Invalid header": {
			{"SEND", "destination:/topic/t", "priority:256"}, {"SEND", "destination:/topic/t", "type:" + long},
			{"SEND", "destination:/topic/t", long + ":v"}, {"SEND", "destination:/queue/q", "x-max-length:many"},
			{"SUBSCRIBE", "destination:/topic/t", "ack:never"}, {"SUBSCRIBE", "destination:/topic/t", "selector:a ="},
			{"ACK", "id:T_1@@session-of-another@@1"},
		},
	} {
		for _, f := range frames {
			c.send(f[0], "", append(f[1:], "receipt:bad")...)
			c.expect("ERROR", "message:"+message, "receipt-id:bad")
		}
	}
	c.do("SEND", "", "destination:/topic/t")
}

func TestRefusalEndsTheConnectionAfterEarlierReceipts(t *testing.T) {
	r, _ := start(t)
	c := connect(t, r.STOMPAddress)
	c.write(encode("SEND", "kept", "destination:/queue/q", "persistent:true", "receipt:1") +
		encode("SUBSCRIBE", "", "destination:/exchange/missing/k", "exclusive:false", "receipt:2") + encode("SEND", "ignored", "destination:/queue/q"))
	c.expect("RECEIPT", "receipt-id:1")
	c.expect("ERROR", "message:not_found", "receipt-id:2")
	c.expectEnd()
	if queues := r.Queues(""); len(queues) != 1 {
		t.Errorf("the queues are %v", queues)
	}
	connect(t, r.STOMPAddress).expectQueued("q", "kept")
}

func TestPermissionsAndRegistry(t *testing.T) {
	r, _ := start(t)
	must(t, r.Define(catalog.NewUser("ann", "secret"), catalog.Permission{VHost: "/", User: "ann", Configure: "^mine", Write: "^amq.default$", Read: "^mine"}))
	login := func() *client { return connect(t, r.STOMPAddress, "login:ann", "passcode:secret") }
	connect(t, r.STOMPAddress).do("SEND", "", "destination:/queue/theirs")
	for _, f := range [][2]string{{"SEND", "/topic/t"}, {"SEND", "/queue/new"}, {"SUBSCRIBE", "/amq/queue/theirs"}} {
		c := login()
		c.send(f[0], "", "destination:"+f[1])
		c.expect("ERROR", "message:access_refused")
		c.expectEnd()
	}
	c := login()
	c.expectQueued("mine")
	listed := r.Connections("/")
	if info := listed[len(listed)-1].Info(); len(listed) != 2 || info.User != "ann" || info.Protocol != "STOMP 1.2" || info.RecvBytes == 0 {
		t.Fatalf("the last of %d connections is %+v", len(listed), info)
	}
	listed[1].Disconnect("enough")
	c.expect("ERROR", "message:connection_forced")
	c.expectEnd()
}

func TestReceiptWaitsForTheSync(t *testing.T) {
	r, disk := start(t)
	c := connect(t, r.STOMPAddress)
	c.do("SEND", "first", "destination:/queue/q", "persistent:true")
	c.do("SUBSCRIBE", "", "destination:/topic/probe")
	var failing atomic.Bool
	gate := make(chan struct{})
	disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpSync {
			<-gate
			if failing.Load() {
				return syscall.EIO
			}
		}
		return nil
	})
	c.write(encode("SEND", "second", "destination:/queue/q", "persistent:true", "receipt:1") + encode("SEND", "probe", "destination:/topic/probe", "receipt:2"))
	c.expectMessages("probe") // so both have been handled, and no receipt has come
	close(gate)
	c.expect("RECEIPT", "receipt-id:1")
	c.expect("RECEIPT", "receipt-id:2")

	failing.Store(true)
	c.send("SEND", "third", "destination:/queue/q", "persistent:true", "receipt:3")
	c.expect("ERROR", "message:internal_error", "receipt-id:3")
	c.expectEnd()
}

func TestWhatHasAReceiptSurvivesAPowerLoss(t *testing.T) {
	r, disk := start(t)
	c := connect(t, r.STOMPAddress)
	large := strings.Repeat("large", 300<<10)
	durable := []string{"destination:/topic/t", "id:d", "durable:true", "auto-delete:false"}
	c.do("SUBSCRIBE", "", durable...)
	c.do("UNSUBSCRIBE", "", "id:d")
	c.do("SEND", "small", "destination:/topic/t", "persistent:true")
	c.do("SEND", large, "destination:/topic/t", "persistent:true")
	c.send("BEGIN", "", "transaction:t")
	c.send("SEND", "committed", "destination:/topic/t", "persistent:true", "transaction:t")
	c.do("COMMIT", "", "transaction:t")

	c = connect(t, rig.Start(t, rig.Options{Dirs: disk.Crash(rand.New(rand.NewPCG(1, 1))).Dir}).STOMPAddress)
	c.send("SUBSCRIBE", "", durable...)
	c.expectMessages("small", large, "committed")
}

func TestAlarmHoldsOnlySenders(t *testing.T) {
	r, _ := start(t)
	sender, receiver := connect(t, r.STOMPAddress), connect(t, r.STOMPAddress)
	sender.do("SEND", "before", "destination:/queue/q")
	r.Alarms.Set("memory", true)
	sender.send("SEND", "held", "destination:/queue/q", "receipt:1")
	eventually(t, "the block", func() bool { return r.Connections("")[0].Info().State == "blocked" })
	receiver.send("SUBSCRIBE", "", "destination:/queue/q")
	receiver.expectMessages("before")
	receiver.do("BEGIN", "", "transaction:t")
	r.Alarms.Set("memory", false)
	sender.expect("RECEIPT")
	receiver.expectMessages("held")
}

func TestHeartbeatsFlowAndSilenceEndsTheConnection(t *testing.T) {
	r, _ := start(t)
	c := dial(t, r.STOMPAddress)
	c.send("CONNECT", "", "accept-version:1.1", "heart-beat:10,10")
	c.expect("CONNECTED", "heart-beat:1000,1000")
	if beats, err := c.in.Peek(2); string(beats) != "\n\n" { // the first ends CONNECTED
		t.Fatalf("got %q, %v", beats, err)
	}
	eventually(t, "the end", func() bool { return len(r.Connections("")) == 0 })
}

func TestOpenTransactionsAreLimited(t *testing.T) {
	r, _ := start(t)
	c := connect(t, r.STOMPAddress)
	for i := range stomp.MaxTransactions {
		c.send("BEGIN", "", "transaction:"+strconv.Itoa(i))
	}
	c.send("BEGIN", "", "transaction:more", "receipt:over")
	c.expect("ERROR", "message:Bad transaction", "receipt-id:over")
	c.do("ABORT", "", "transaction:0")
	c.do("BEGIN", "", "transaction:more")
	c.do("DISCONNECT", "")
	if channels := r.Totals("").Channels; channels != 0 {
		t.Errorf("%d sessions are left", channels)
	}
}

func TestConsumerTimeoutEndsTheConnection(t *testing.T) {
	r, _ := start(t)
	must(t, r.Define(catalog.Queue{VHost: "/", Name: "q", Durable: true, Arguments: frame.Table{}.With("x-consumer-timeout", frame.Long(1))}))
	c := connect(t, r.STOMPAddress)
	c.send("SEND", "m", "destination:/queue/q")
	c.send("SUBSCRIBE", "", "destination:/queue/q", "ack:client")
	c.expectMessages("m")
	c.expect("ERROR", "message:precondition_failed")
	connect(t, r.STOMPAddress).expectQueued("q", "m")
}
