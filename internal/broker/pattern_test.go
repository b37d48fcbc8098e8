package broker

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/store"
)

// openStored opens a broker on definitions that nothing has checked, and returns its log.
func openStored(t *testing.T, defs ...catalog.Definition) (*Broker, *bytes.Buffer) {
	disk, log := simdisk.New(simdisk.Options{}), new(bytes.Buffer)
	stored, err := catalog.Open(catalog.Options{Dir: disk.Dir("catalog")})
	if err != nil {
		t.Fatal(err)
	}
	for _, def := range append([]catalog.Definition{catalog.VHost{Name: "/"}, catalog.User{Name: "ann"}}, defs...) {
		if err := stored.Apply(catalog.Put(def)); err != nil {
			t.Fatal(err)
		}
	}
	b, err := Open(Options{Catalog: stored, Logger: slog.New(slog.NewTextHandler(log, nil)), Store: store.Options{
		Dir: disk.Dir("messages"), Scratch: disk.Dir("scratch"), SegmentSize: 1 << 20, ScratchSize: 1 << 20,
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = b.Close(), stored.Close() })
	return b, log
}

func connectAnn(t *testing.T, b *Broker) *Client {
	c, err := b.Connect(t.Context(), b.Users().Lookup("ann"), "/")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestPermissionsFollowPCRE(t *testing.T) {
	b, log := openStored(t, catalog.Permission{VHost: "/", User: "ann", Configure: `^(?!\Qsecret.\E)`, Write: `^.{1,2}$`, Read: `^(?!(a+)+$)`})
	ann := connectAnn(t, b)
	for _, tc := range []struct {
		access Access
		name   string
		want   bool
	}{
		{Configure, "secretx", true}, {Configure, "secret.x", false},
		{Write, "é", true}, {Write, "éé", false},
		{Read, "b", true}, {Read, strings.Repeat("a", 200) + "b", false},
	} {
		if err := ann.CheckQueueAccess(tc.access, tc.name); (err == nil) != tc.want {
			t.Errorf("%s of %.20s gives %v", tc.access, tc.name, err)
		}
	}
	if !strings.Contains(log.String(), "takes too long") {
		t.Errorf("the log does not tell of the timeout: %s", log)
	}
}

func TestNamesAreExpandedAsRabbitMQDoes(t *testing.T) {
	got := auth.ExpandTopicPattern(`^\Q{username}\E/{vhost}/{client_id}`, "a b#é", "{username}.*")
	if want := `^\Qa b#é\E/\{username\}\.\*/{client_id}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestStoredPatternsThatAreRefusedMatchNothing(t *testing.T) {
	const balanced = `(?<a>q)(?<b-a>.*)` // .NET's, and matches q there
	b, log := openStored(t,
		catalog.Permission{VHost: "/", User: "ann", Configure: balanced, Write: ".*"},
		catalog.TopicPermission{VHost: "/", User: "ann", Exchange: "amq.topic", Write: "^" + balanced},
		policy.Policy{VHost: "/", Name: "cap", Pattern: balanced, Definition: map[string]any{"max-length": 1}}.Parameter())
	v := b.VHost("/")
	ann := connectAnn(t, b)
	if ann.CheckQueueAccess(Configure, "q") == nil || ann.topicGuard(Write, v.exchanges["amq.topic"]).check([]byte("q")) == nil {
		t.Error("a refused pattern allows something")
	}
	if err := ann.CheckQueueAccess(Write, "q"); err != nil {
		t.Errorf("the permission's other pattern is lost: %v", err)
	}
	if len(b.Policies("/", false)) != 1 || v.settings.Load().ForQueue("q", policy.Classic) != nil {
		t.Error("the policy must be listed, and apply to nothing")
	}
	if text := log.String(); strings.Count(text, "allows nothing") != 2 || !strings.Contains(text, "user=ann") || !strings.Contains(text, "policy=cap") {
		t.Errorf("the log has: %s", text)
	}
}
