package ctl_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestStompHasADefaultUserOfItsOwn(t *testing.T) {
	t.Parallel()
	const user = "default_user = app\ndefault_pass = secret\n"
	for settings, want := range map[string]string{
		user + "anonymous_login_user = app\nanonymous_login_pass = secret":                          "ERROR",
		user + "stomp.default_user = app\nstomp.default_pass = secret\nanonymous_login_user = none": "CONNECTED",
		user + "stomp.default_user = app\nstomp.default_pass = wrong":                               "ERROR",
		"anonymous_login_user = none":                                                               "ERROR",
	} {
		sh := serverShell(t, map[string]string{"rabbitmq.conf": settings, "enabled_plugins": "[rabbitmq_stomp]."})
		sh.ok("rabbitmq-server -detached")
		conn := must(net.Dial("tcp", "127.0.0.1:"+portOf(sh, "stomp")))
		target.Must(t, conn.SetDeadline(time.Now().Add(target.Patience)))
		must(io.WriteString(conn, "CONNECT\n\n\x00"))
		if got := must(bufio.NewReader(conn).ReadString(0)); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q", settings, got)
		}
		_ = conn.Close()
	}
}

func TestRabbitMQsManagementPortServesNoStomp(t *testing.T) {
	t.Parallel()
	sh := serverShell(t, map[string]string{"enabled_plugins": "[rabbitmq_management,rabbitmq_web_stomp]."})
	sh.ok("rabbitmq-server -detached")
	for protocol, want := range map[string]int{"http": http.StatusNotFound, "http/web-stomp": http.StatusUpgradeRequired} {
		if got := request("GET", "http://127.0.0.1:"+portOf(sh, protocol)+"/ws", "").StatusCode; got != want {
			t.Errorf("/ws on the port of %s gives %d", protocol, got)
		}
	}
}

func TestDefinitionsUnderAnotherNameStopTheStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, dir, "10.json", `{"users":[{"name":"ann","password":"old","tags":[]}]}`)
	writeFile(t, dir, "README", "These are imported at each start.")
	sh := serverShell(t, map[string]string{"rabbitmq.conf": "load_definitions = " + dir})
	sh.ok("rabbitmq-server -detached && rabbitmqctl stop")
	writeFile(t, dir, "20-rotated", `{"users":[{"name":"ann","password":"new","tags":[]}]}`)
	sh.fails("rabbitmq-server -detached", 1, "20-rotated looks like definitions")
}

func TestRabbitMQServerRunsNoShovelWithoutItsPlugin(t *testing.T) {
	t.Parallel()
	const setShovel = `rabbitmqctl set_parameter shovel s '{"src-uri":"amqp://","src-queue":"a","dest-uri":"amqp://","dest-queue":"b"}'`
	sh := serverShell(t, nil)
	sh.ok("rabbitmq-server -detached && ! " + setShovel)
	sh.ok("rabbitmq-plugins enable rabbitmq_shovel && " + setShovel)
	sh.ok("rabbitmq-plugins disable rabbitmq_shovel && rabbitmqctl stop_app && rabbitmqctl start_app")
	sh.ok(`grep -q 'until their plugin is enabled.*rabbitmq_shovel' "$LEVERET_DATA_DIR"/log/*.log`)
}
