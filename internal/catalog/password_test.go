package catalog

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

// RabbitMQ 4.2.5 lets each of these hashes log in with "pässword".
func TestRabbitMQHashes(t *testing.T) {
	for algorithm, encoded := range map[string]string{
		"":         "mSuP5373tu2CcYB5FIHMa04D7JuxM1SaDQYm57kkUzLA8HHL",
		HashSHA256: "SArjvLZnkqKx3xCBwKX7NOAiG9rYUIK4pPPcLRirI1EYpJAj",
		HashSHA512: "AQL+/4AyxYPVk9d9IEJ+GHZ/tVT8IWDpenC6N1PN/NQtO0SBjrI0kj+4fora42YrynNPuVRYlQbiGfB9990rW+HtnZo=",
		HashMD5:    "AQL+/2SOZfOZ81xQXeJ4K+568Fk=",
	} {
		hash, err := base64.StdEncoding.DecodeString(encoded)
		must(t, err)
		u := User{PasswordHash: hash, HashAlgorithm: algorithm}
		if !u.CheckPassword("pässword") || u.CheckPassword("password") || u.CheckPassword("") {
			t.Errorf("%q judges passwords wrongly", algorithm)
		}
		if (User{PasswordHash: hash, HashAlgorithm: "unknown"}).CheckPassword("pässword") {
			t.Error("an unknown algorithm matches")
		}
		for n := range hash {
			u.PasswordHash = hash[:n]
			if u.CheckPassword("pässword") || u.CheckPassword("") {
				t.Errorf("%q matches with %d bytes of its hash", algorithm, n)
			}
		}
	}
}

func TestNewUser(t *testing.T) {
	u := NewUser("u", "secret", "monitoring")
	wantEqual(t, []any{u.CheckPassword("secret"), u.CheckPassword("Secret"), u.Tags}, []any{true, false, []string{"monitoring"}})
	if bytes.Equal(u.PasswordHash, NewUser("u", "secret").PasswordHash) {
		t.Error("the hash is not salted")
	}
}

func TestHashIsNeverPrinted(t *testing.T) {
	printed := func(hash string) string {
		u := User{Name: "alice", PasswordHash: []byte(hash)}
		var out bytes.Buffer
		timeless := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		}}
		for _, value := range []any{u, &u, []User{u}, struct{ U User }{u}, Put(u)} {
			for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x", "%d"} {
				fmt.Fprintf(&out, verb, value)
			}
			slog.New(slog.NewTextHandler(&out, timeless)).Info("", "user", value)
			slog.New(slog.NewJSONHandler(&out, timeless)).Info("", "user", value)
		}
		return out.String()
	}
	if got := printed("one"); got != printed("two") || !strings.Contains(got, "alice") {
		t.Errorf("the output depends on the hash, or lacks the name:\n%s", got)
	}
}
