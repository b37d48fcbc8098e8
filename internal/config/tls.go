package config

import (
	"crypto/tls"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
)

// defaultDepth is Erlang's.
const defaultDepth = 10

// TLS is a server's certificate and what it asks of clients.
type TLS struct {
	CertFile, KeyFile, CAFile string
	// VerifyPeer makes clients show a certificate. With PeerOptional too, they may do without.
	VerifyPeer, PeerOptional bool
	// NoResumption makes every client shake hands in full.
	NoResumption bool

	// peerDemanded says that fail_if_no_peer_cert was set to true in so many words.
	peerDemanded bool
	keyedCAFile  string // what cacertfile says; a flag may override it
	depth        *int
	versions     []uint16
	ciphers      []string
}

func (t TLS) isUnset() bool { return reflect.ValueOf(t).IsZero() }

// ClientAuth returns the policy for client certificates.
func (t TLS) ClientAuth() tls.ClientAuthType {
	switch {
	case !t.VerifyPeer:
		return tls.NoClientCert
	case t.PeerOptional:
		return tls.VerifyClientCertIfGiven
	}
	return tls.RequireAndVerifyClientCert
}

// NeedsRoot reports whether an intermediate authority in CAFile counts only with its root, as in RabbitMQ's
// cacertfile. That file often holds the server's own chain, whose authority signs for the whole world.
func (t TLS) NeedsRoot() bool { return t.CAFile == t.keyedCAFile }

// Depth returns how many intermediate authorities may stand between a client and a root.
func (t TLS) Depth() int {
	if t.depth == nil {
		return defaultDepth
	}
	return *t.depth
}

// Versions returns those that are allowed, and that the allowed cipher suites can serve.
func (t TLS) Versions() []uint16 {
	versions := slices.Clone(t.versions)
	if versions == nil {
		versions = []uint16{tls.VersionTLS12, tls.VersionTLS13}
	}
	return slices.DeleteFunc(versions, func(version uint16) bool {
		if version == tls.VersionTLS13 {
			return !t.allowsAllOfTLS13()
		}
		return !slices.ContainsFunc(t.suites(), func(s *tls.CipherSuite) bool { return slices.Contains(s.SupportedVersions, version) })
	})
}

// CipherSuites returns those that are allowed before TLS 1.3.
func (t TLS) CipherSuites() (ids []uint16) {
	for _, suite := range t.suites() {
		ids = append(ids, suite.ID)
	}
	return ids
}

func isTLS13(suite *tls.CipherSuite) bool {
	return slices.Contains(suite.SupportedVersions, tls.VersionTLS13)
}

// allowsAllOfTLS13 matters because Go cannot turn off one suite of that version.
func (t TLS) allowsAllOfTLS13() bool {
	return t.ciphers == nil || !slices.ContainsFunc(tls.CipherSuites(), func(s *tls.CipherSuite) bool { return isTLS13(s) && !t.names(s) })
}

// suites leaves out CBC by default, as RabbitMQ does, unless a version before 1.2 has been asked for, which has nothing else.
func (t TLS) suites() []*tls.CipherSuite {
	if t.ciphers != nil {
		all := slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites())
		return slices.DeleteFunc(all, func(s *tls.CipherSuite) bool { return isTLS13(s) || !t.names(s) })
	}
	old := slices.ContainsFunc(t.versions, func(version uint16) bool { return version < tls.VersionTLS12 })
	return slices.DeleteFunc(tls.CipherSuites(), func(s *tls.CipherSuite) bool { return isTLS13(s) || !old && strings.Contains(s.Name, "_CBC_") })
}

// toOpenSSL turns IANA's name of a suite that Go has into OpenSSL's.
var toOpenSSL = strings.NewReplacer(
	"TLS_RSA_WITH_", "", "TLS_", "", "_WITH", "", "POLY1305_SHA256", "POLY1305", "3DES_EDE_CBC", "DES-CBC3", "AES_", "AES", "_CBC", "", "_", "-",
)

func (t TLS) names(suite *tls.CipherSuite) bool {
	return slices.Contains(t.ciphers, suite.Name) || slices.Contains(t.ciphers, toOpenSSL.Replace(suite.Name))
}

// check finds what would keep a listener from working as its settings say. Prefix is that of their keys.
func (t TLS) check(prefix string) error {
	switch {
	case t.CertFile == "":
		return errors.New("needs a certificate: set --tls-cert or " + prefix + "certfile")
	case t.VerifyPeer && t.CAFile == "":
		return errors.New("cannot verify clients without authorities: set --tls-ca or " + prefix + "cacertfile")
	case t.peerDemanded && !t.VerifyPeer:
		return errors.New("would admit clients without a certificate: " + prefix + "fail_if_no_peer_cert needs " + prefix + "verify = verify_peer")
	case len(t.Versions()) == 0:
		return errors.New("has no usable cipher suite: TLS 1.3 needs all of TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384 and " +
			"TLS_CHACHA20_POLY1305_SHA256 in " + prefix + "ciphers, and TLS 1.2 one such as ECDHE-RSA-AES256-GCM-SHA384")
	}
	return nil
}

// ownTLS returns the settings that a protocol has for itself, if it can have any.
func (c *Config) ownTLS(keyPrefix string) *TLS {
	return map[string]*TLS{"management.": &c.managementTLS, "prometheus.": &c.prometheusTLS, "web_stomp.": &c.webStompTLS}[keyPrefix]
}

// TLSFor returns the TLS settings of an endpoint.
func (c *Config) TLSFor(e Endpoint) TLS {
	settings, _ := c.tlsAndPrefix(e)
	return settings
}

func (c *Config) tlsAndPrefix(e Endpoint) (settings TLS, keyPrefix string) {
	if own := c.ownTLS(e.Protocol.Keys); own != nil && !own.isUnset() {
		return *own, e.Protocol.Keys + "ssl."
	}
	return c.TLS, "ssl_options."
}

func tlsKey(set func(*TLS, string) error) action {
	return func(l *loader, s setting) error {
		first, _, _ := strings.Cut(s.key, ".")
		if own := l.ownTLS(first + "."); own != nil {
			return set(own, s.value)
		}
		return set(&l.TLS, s.value)
	}
}

func tlsText(field func(*TLS) *string) action {
	return tlsKey(func(t *TLS, value string) error {
		*field(t) = value
		return nil
	})
}

func (t *TLS) setCAFile(path string) error {
	t.CAFile, t.keyedCAFile = path, path
	return nil
}

func (t *TLS) setVerify(value string) (err error) {
	t.VerifyPeer, err = choose(value, map[string]bool{"verify_peer": true, "verify_none": false})
	return err
}

func (t *TLS) setFailIfNoPeerCert(value string) (err error) {
	t.peerDemanded, err = parseBool(value)
	t.PeerOptional = !t.peerDemanded
	return err
}

func (t *TLS) setReuseSessions(value string) error {
	reuse, err := parseBool(value)
	t.NoResumption = !reuse
	return err
}

func (t *TLS) setDepth(value string) error {
	depth, err := parseInt(value, 0, math.MaxUint8)
	t.depth = new(int(depth))
	return err
}

func (t *TLS) addVersion(value string) error {
	version, err := choose(value, map[string]uint16{
		"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
	})
	t.versions = append(t.versions, version)
	return err
}

// addCipher takes any name, since a list of what is allowed may well have suites that Go lacks.
func (t *TLS) addCipher(value string) error {
	t.ciphers = append(t.ciphers, strings.ToUpper(value))
	return nil
}

type clientAuthFlag struct{ tls *TLS }

func (f *clientAuthFlag) Set(word string) error {
	demand, err := choose(word, map[string]int{"none": 0, "optional": 1, "required": 2})
	f.tls.VerifyPeer = demand > 0
	f.tls.PeerOptional = demand == 1
	f.tls.peerDemanded = false
	return err
}

func (f *clientAuthFlag) String() string {
	return map[tls.ClientAuthType]string{
		tls.NoClientCert: "none", tls.VerifyClientCertIfGiven: "optional", tls.RequireAndVerifyClientCert: "required",
	}[f.tls.ClientAuth()]
}

func (*clientAuthFlag) Type() string { return "policy" }
