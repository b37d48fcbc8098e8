package api

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/internal/target"
)

// A script has these lines:
//
//	METHOD PATH [BODY]        a call; $CONNECTION is the name of the last connection
//	= STATUS [JSON]           its answer; a GET is repeated until it matches, since RabbitMQ's counts lag
//	rabbitmq = STATUS [JSON]  RabbitMQ's answer, where it differs
//	as USER PASSWORD          who makes the calls that follow
//	consume VHOST QUEUE       connects and consumes with a prefetch of 1, never acknowledging
//
// In JSON, "*" matches any value, "*text*" any string with that text in it, and the key "..." lets an object have more fields.
func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/*.script")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range scripts {
		t.Run(filepath.Base(path), func(t *testing.T) {
			c := client{t: t, httpURL: os.Getenv("LEVERET_TEST_HTTP_URL"), amqpURL: os.Getenv(target.URLVariable), user: "guest", password: "guest"}
			if c.httpURL == "" {
				c = start(t)
			}
			t.Cleanup(func() {
				c.call("DELETE vhosts/script", "")
				c.call("DELETE users/scripted", "")
			})
			c.expect(201, "PUT vhosts/script", "")
			text, err := os.ReadFile(path)
			target.Must(t, err)
			runScript(c, path, strings.Split(string(text), "\n"))
		})
	}
}

func runScript(c client, path string, lines []string) {
	rabbitMQ := get[map[string]any](c, "overview")["leveret_version"] == nil
	connection := ""
	for i := 0; i < len(lines); i++ {
		words := append(strings.SplitN(lines[i], " ", 3), "", "")
		switch words[0] {
		case "", "#":
		case "as":
			c = c.as(words[1], words[2])
		case "consume":
			ch, name := c.channel(words[1])
			target.Must(c.t, ch.Qos(1, 0, false))
			_, err := ch.Consume(words[2], "tag", false, false, false, false, nil)
			target.Must(c.t, err)
			connection = name
		default:
			i++
			want := strings.TrimPrefix(lines[i], "= ")
			if other, differs := strings.CutPrefix(lines[i+1], "rabbitmq = "); differs {
				i++
				if rabbitMQ {
					want = other
				}
			}
			request := words[0] + " " + strings.ReplaceAll(words[1], "$CONNECTION", connection)
			if got, ok := attempt(c, request, words[2], want); !ok {
				c.t.Errorf("%s:%d: %s\n got %d %.2000s\nwant %s", path, i+1, request, got.status, got.body, want)
			}
		}
	}
}

func attempt(c client, request, body, want string) (answer, bool) {
	status, wantBody, _ := strings.Cut(want, " ")
	var pattern any
	if wantBody != "" {
		target.Must(c.t, json.Unmarshal([]byte(wantBody), &pattern))
	}
	deadline := time.Now().Add(target.Patience)
	for {
		got := c.call(request, body)
		var value any
		wellFormed := got.body == "" || json.Unmarshal([]byte(got.body), &value) == nil
		ok := strconv.Itoa(got.status) == status && wellFormed && matches(pattern, value)
		if ok || !strings.HasPrefix(request, "GET ") || time.Now().After(deadline) {
			return got, ok
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func matches(pattern, value any) bool {
	switch want := pattern.(type) {
	case string:
		text, isText := value.(string)
		if inner := strings.Trim(want, "*"); len(inner) == len(want)-2 {
			return isText && strings.Contains(text, inner)
		}
		return want == "*" || isText && text == want
	case []any:
		items, ok := value.([]any)
		ok = ok && len(items) == len(want)
		for i := 0; ok && i < len(want); i++ {
			ok = matches(want[i], items[i])
		}
		return ok
	case map[string]any:
		fields, ok := value.(map[string]any)
		_, open := want["..."]
		for name, wanted := range want {
			field, present := fields[name]
			ok = ok && (name == "..." || present && matches(wanted, field))
		}
		return ok && (open || len(fields) == len(want))
	}
	return pattern == value
}
