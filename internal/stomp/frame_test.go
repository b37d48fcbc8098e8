package stomp

import (
	"fmt"
	"strings"
	"testing"
)

// parse feeds a frame a byte at a time, asking only when the splitter says that it is worth it.
func parse(text string, version Version, maxBody int) (string, error) {
	s := Splitter{MaxHead: MaxHead, MaxBody: maxBody}
	data := []byte(text)
	for have := 1; have <= len(data); {
		head, size, need, err := s.Next(data[:have])
		if err != nil {
			return "", err
		}
		have = need
		if size > 0 {
			var f Frame
			err := f.Decode(data[:size], head, version)
			return fmt.Sprintf("%s %q %q", f.Command, f.Headers, f.Body), err
		}
	}
	return "incomplete", nil
}

func TestDecode(t *testing.T) {
	for _, tc := range []struct {
		version    Version
		text, want string
	}{
		{V12, "A\n\n\x00", `A [] ""`},
		{V12, "A\r\nk:v\r\ne:\r\n\r\nb\n\nc\x00next", `A [{"k" "v"} {"e" ""}] "b\n\nc"`},
		{V12, "A\nk:1\nk:2\n\n\x00", `A [{"k" "1"}] ""`},
		{V12, "A\ncontent-length:3\ncontent-length:1\n\na\x00b\x00", `A [{"content-length" "3"}] "a\x00b"`},
		{V12, "A\nk\\c: \\n\\r\\\\:\n\n\x00", `A [{"k:" " \n\r\\:"}] ""`},
		{V12, "CONNECT\npasscode:a\\b\n\n\x00", `CONNECT [{"passcode" "a\\b"}] ""`},
		{V10, "A\nk: C:\\new\n\n\x00", `A [{"k" "C:\\new"}] ""`},
		{V12, "A\n\n12345678\x00", `A [] "12345678"`},
		{V12, "A\ncontent-length:8\n\n", "incomplete"},
		{V12, "A\n\n123456789", "larger than the limit of 8"},
		{V12, "A\ncontent-length:9\n\n", "larger than the limit of 8"},
		{V12, "A\ncontent-length:-1\n\n", "not a number"},
		{V12, "A\ncontent-length:1\n\nab\x00", "does not end where"},
		{V12, "A\nk:v\x00", "ends before the blank line"},
		{V12, "A\nk\n\n\x00", "name:value"},
		{V12, "A\nk:\\t\n\n\x00", "backslash"},
		{V12, "A\nk:\\\n\n\x00", "backslash"},
		{V12, "A\n" + strings.Repeat("k:v\n", MaxHeaders) + "\n\x00", `A [{"k" "v"}] ""`},
		{V12, "A\n" + strings.Repeat("k:v\n", MaxHeaders+1) + "\n\x00", "limit of 256 headers"},
		{V12, "A\nk:" + strings.Repeat("v", MaxHead-6) + "\n\n\x00", `vvv"}] ""`},
		{V12, "A\nk:" + strings.Repeat("v", MaxHead-5) + "\n\n\x00", "headers are larger than the limit"},
	} {
		got, err := parse(tc.text, tc.version, 8)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%.60q gives %.200s, want %s", tc.text, got, tc.want)
		}
	}
}

func TestHeaderCannotBreakItsFrame(t *testing.T) {
	for _, tc := range []struct {
		version           Version
		name, value, want string
	}{
		{V12, "a:b", "\r\n:\\", `a\cb:\r\n\c\\` + "\n"},
		{V10, "a:b", "\n:\\", `a\cb:\n:\` + "\n"},
		{V12, "k", "a\x00b", ""},
		{V12, "", "v", ""},
	} {
		if got := string(AppendHeader(nil, tc.version, tc.name, tc.value)); got != tc.want {
			t.Errorf("%+v gives %q", tc, got)
		}
	}
}

// The name is the one that RabbitMQ 4.2.5 gave this subscription.
func TestDurableSubscriptionHasRabbitMQsQueueName(t *testing.T) {
	f := &Frame{Headers: []Header{{[]byte("id"), []byte("2")}, {[]byte("durable"), []byte("true")}}}
	if name, err := subscriptionQueue(destination{key: []byte("dur")}, f); name != "stomp-subscription-Jz6oOM3wseFb0DNQASvZHw" {
		t.Errorf("got %s, %v", name, err)
	}
}
