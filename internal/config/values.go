package config

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/resources"
)

// TLS is a server's certificate and what it asks of clients.
type TLS struct {
	CertFile, KeyFile, CAFile string
	// VerifyPeer asks clients for a certificate. With RequirePeer too, they must have one.
	VerifyPeer, RequirePeer bool
	// Versions are those allowed. The default is 1.2 and 1.3.
	Versions []uint16
}

// ClientAuth returns the policy for client certificates.
func (t TLS) ClientAuth() tls.ClientAuthType {
	switch {
	case !t.VerifyPeer:
		return tls.NoClientCert
	case t.RequirePeer:
		return tls.RequireAndVerifyClientCert
	}
	return tls.VerifyClientCertIfGiven
}

// setKey applies what follows "ssl_options." or "management.ssl.", and reports whether it knows it.
func (t *TLS) setKey(key, value string) (known bool, err error) {
	switch {
	case key == "certfile":
		t.CertFile = value
	case key == "keyfile":
		t.KeyFile = value
	case key == "cacertfile":
		t.CAFile = value
	case key == "verify":
		t.VerifyPeer, err = choose(value, map[string]bool{"verify_peer": true, "verify_none": false})
	case key == "fail_if_no_peer_cert":
		t.RequirePeer, err = parseBool(value)
	case strings.HasPrefix(key, "versions."):
		var version uint16
		version, err = choose(value, map[string]uint16{
			"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
		})
		t.Versions = append(t.Versions, version)
	default:
		return false, nil
	}
	return true, err
}

// choose looks a word up in any letter case.
func choose[T any](word string, choices map[string]T) (T, error) {
	value, ok := choices[strings.ToLower(word)]
	if ok {
		return value, nil
	}
	var words []string
	for choice := range choices {
		words = append(words, choice)
	}
	slices.Sort(words)
	return value, fmt.Errorf("%q is not one of %s", word, strings.Join(words, ", "))
}

func parseBool(word string) (bool, error) {
	return choose(word, map[string]bool{"true": true, "false": false, "on": true, "off": false})
}

func isOff(word string) bool {
	return slices.Contains([]string{"off", "none", "false"}, strings.ToLower(word))
}

func parseInt(text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
	}
	return n, nil
}

// ParseShare reads a limit that is a multiple of the machine's memory.
func ParseShare(text string, most float64) (resources.Limit, error) {
	if share, err := strconv.ParseFloat(text, 64); err == nil && share >= 0 && share <= most {
		return resources.Limit{Share: share}, nil
	}
	return resources.Limit{}, fmt.Errorf("%q is not a number from 0 to %v", text, most)
}

// ParseSize reads a limit that is a number of bytes.
func ParseSize(text string) (resources.Limit, error) {
	if limit, err := resources.ParseLimit(text); err == nil && limit.Share == 0 {
		return limit, nil
	}
	return resources.Limit{}, fmt.Errorf("%q is not a size such as 512MiB or 2GB", text)
}

// ParseLevel reads a log level by any of RabbitMQ's names.
func ParseLevel(word string) (slog.Level, error) {
	return choose(word, map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "notice": slog.LevelInfo, "warn": slog.LevelWarn,
		"warning": slog.LevelWarn, "error": slog.LevelError, "critical": slog.LevelError, "none": silent,
	})
}

const silent slog.Level = math.MaxInt32

type levelFlag struct{ level *slog.Level }

func (f *levelFlag) Set(word string) (err error) {
	*f.level, err = ParseLevel(word)
	return err
}

func (f *levelFlag) String() string {
	if *f.level == silent {
		return "none"
	}
	return strings.ToLower(f.level.String())
}

func (*levelFlag) Type() string { return "level" }

type formatFlag struct{ json *bool }

func (f *formatFlag) Set(word string) (err error) {
	*f.json, err = choose(word, map[string]bool{"text": false, "plaintext": false, "json": true})
	return err
}

func (f *formatFlag) String() string {
	if *f.json {
		return "json"
	}
	return "text"
}

func (*formatFlag) Type() string { return "format" }

type clientAuthFlag struct{ tls *TLS }

func (f *clientAuthFlag) Set(word string) error {
	demand, err := choose(word, map[string]int{"none": 0, "optional": 1, "required": 2})
	f.tls.VerifyPeer, f.tls.RequirePeer = demand > 0, demand > 1
	return err
}

func (f *clientAuthFlag) String() string {
	return map[tls.ClientAuthType]string{
		tls.NoClientCert: "none", tls.VerifyClientCertIfGiven: "optional", tls.RequireAndVerifyClientCert: "required",
	}[f.tls.ClientAuth()]
}

func (*clientAuthFlag) Type() string { return "policy" }
