package bench

import (
	"bytes"
	"context"
	"net"
	"os"
	"strings"
	"testing"
)

// TestMain lets the test binary stand in for leveret when it is run as the bare copy.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == relayCommand {
		if Command().Execute() != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func execute(ctx context.Context, args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := Command()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	err = cmd.ExecuteContext(ctx)
	return out.String(), errOut.String(), err
}

func TestMistakesGetClearErrorsWithoutPasswords(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	// A connection's own port refuses callers, and no other test can listen on it.
	holder, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = holder.Close() }()
	closed := holder.LocalAddr().String()
	url := "amqp://user:hunter2=@" + closed
	for args, want := range map[string]string{
		"":                                        "cannot connect to " + closed,
		url:                                       "takes no arguments",
		"--url " + url:                            "--url number 2 needs a printable name of its own",
		"--url b=user:hunter2@" + closed:          "--url number 2: want amqp://",
		"--url b=amqp://u:hunter2%@x":             "--url number 2: want amqp://",
		"--load nonesuch":                         `unknown load "nonesuch"`,
		"--load=":                                 "names no load",
		"--size 15":                               "small: --size must be from 16 to 134217728 bytes, not 15",
		"--publishers 0":                          "--publishers must be from 1",
		"--duration 0":                            "--duration must be from 1",
		"--rounds 0":                              "--rounds must be at least 1",
		"--count 5":                               "--count has no effect on --load small",
		"--prefetch 5":                            "set --ack-every",
		"--load durable --prefetch 10":            "--ack-every 100 exceeds --prefetch 10",
		"--load expiry --ttl 0":                   "--ttl must be from 10",
		"--load sparse --size 100000000":          "GiB of buffers",
		"--queues 200 --consumers 200":            "--queues times --consumers",
		"--load tx-100 --publishers 51":           "a transaction might never fill",
		"--other-node b=amqp://u:hunter2@h":       "with the name of a --url",
		"--pid other=1":                           "with the name of a --url",
		"--pid 2000000000":                        "needs a running process",
		"--html " + t.TempDir():                   "is a directory",
		"--tolerance 5":                           "needs --baseline",
		"--tolerance NaN --baseline x":            "must be a percentage",
		"--baseline=":                             "--baseline: open",
		"--scenario nonesuch":                     "--scenario: open nonesuch",
		"--scenario x --load small":               "not both",
		"--scenario testdata/shop.yaml --count 5": "--count has no effect on the loads of testdata/shop.yaml",
		"--chart " + t.TempDir() + "/a/b":         "--chart",
	} {
		stdout, stderr, err := execute(t.Context(), append([]string{"--url", url}, strings.Fields(args)...)...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(stdout+stderr, "hunter2") {
			t.Errorf("%s: got %v and %q, want %q", args, err, stdout+stderr, want)
		}
	}
}
