package api

import (
	"bytes"
	"mime/multipart"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

// olderDefinitions has the forms that RabbitMQ 3 and rabbitmqctl write. The hash is an MD5 one, of the password "old".
const olderDefinitions = `{
  "rabbit_version": "3.6.0",
  "users": [{"name": "old", "password_hash": "c2FsdBieAPxOXc69hDR1ir+PkGo=", "tags": "monitoring,policymaker", "limits": []}],
  "vhosts": [{"name": "店", "limits": [], "metadata": {"description": "shop", "tags": [], "default_queue_type": "undefined"}},
    {"name": "capped", "limits": [["max-queues", 50]]}],
  "permissions": [{"user": "old", "vhost": "店", "configure": "^(?!amq\\.)", "write": ".*", "read": ".*"}],
  "global_parameters": [{"name": "internal_cluster_id", "value": "theirs"}, {"name": "cluster_name", "value": "moved"}],
  "parameters": [
    {"vhost": "店", "component": "vhost-limits", "name": "limits", "value": []},
    {"vhost": "店", "component": "operator_policy", "name": "cap", "value": {"pattern": "", "apply-to": "queues", "priority": 0, "definition": [["max-length", 5]]}}
  ],
  "policies": [{"vhost": "店", "name": "ha", "pattern": "", "definition": {"ha-mode": "all"}}],
  "queues": [
    {"name": "q", "vhost": "店", "durable": true, "auto_delete": false, "arguments": []},
    {"name": "amq.gen-left-over", "vhost": "店", "durable": false, "auto_delete": true, "arguments": {}}
  ],
  "exchanges": [{"name": "x", "vhost": "店", "type": "topic", "durable": true, "auto_delete": false, "arguments": {}}],
  "bindings": [
    {"source": "x", "vhost": "店", "destination": "q", "destination_type": "queue", "routing_key": "#", "arguments": {}},
    {"source": "x", "vhost": "店", "destination": "amq.gen-left-over", "destination_type": "queue", "routing_key": "#", "arguments": {}}
  ]
}`

func TestOlderDefinitionsImportHoweverTheyWereSaved(t *testing.T) {
	t.Parallel()
	c := start(t)
	var form bytes.Buffer
	writer := multipart.NewWriter(&form)
	target.Must(t, writer.WriteField("file", olderDefinitions))
	target.Must(t, writer.Close())
	for _, upload := range []struct{ contentType, body string }{
		{"application/json", olderDefinitions},
		{"application/json", "\ufeff" + strings.ReplaceAll(olderDefinitions, "\n", "\r\n")},
		{writer.FormDataContentType(), form.String()},
	} {
		c.with("Content-Type", upload.contentType).must("POST definitions", upload.body)
		old := c.as("old", "old")
		for path, want := range map[string]string{
			"queues?columns=name,effective_policy_definition": `[{"name":"q","effective_policy_definition":{"ha-mode":"all","max-length":5}}]`,
			"bindings?columns=source,destination":             `[{"source":"","destination":"q"},{"source":"x","destination":"q"}]`,
			"vhost-limits":                                    `[{"vhost":"capped","value":{"max-queues":50}}]`,
			"cluster-name":                                    `{"name":"moved"}`,
		} {
			if got := old.must("GET "+path, ""); got != want {
				t.Errorf("%s: got %s, want %s", path, got, want)
			}
		}
		if strings.Contains(old.must("GET global-parameters", ""), "theirs") {
			t.Error("the other cluster's id was imported")
		}
		c.must("GET permissions/店/guest", "")
		c.must("DELETE users/old", "")
		c.must("DELETE vhosts/店", "")
	}
}

func TestExportImportsAsItself(t *testing.T) {
	t.Parallel()
	from, to := newWorld(t), start(t)
	from.as("owner", "secret").must("PUT queues/home/typed", `{"durable":true,"arguments":{"x-queue-type":"quorum","ratio":2.0,"big":9007199254740993}}`)
	to.must("POST definitions", from.must("GET definitions", ""))
	const export = "GET definitions/home"
	if got, want := to.must(export, ""), from.must(export, ""); got != want || !strings.Contains(got, `"big":9007199254740993,"ratio":2.0`) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	to.as("policymaker", "secret").must("GET policies/home/p", "")
}
