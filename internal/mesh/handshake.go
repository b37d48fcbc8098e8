package mesh

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
)

// After the TLS handshake each end sends one greeting, the dialler first:
//
//	lowest version (2 bytes) | length of the body (2) | proof (32) | body
//
// The proof is an HMAC-SHA256, under the cookie, of the sender's role, the session's keying material and the body.
// To a greeting that it cannot trust, the acceptor replies with no body and a proof of zeros,
// so a stranger gets nothing against which to try cookies.
const (
	greetingHead    = 4 + sha256.Size
	maxGreetingBody = 4 << 10
	// firstRangeVersion is the first in which a greeting's body has numbered fields and a range of versions.
	firstRangeVersion = 2
	exporterLabel     = "EXPORTER-leveret-cluster"
)

// role is part of a proof, so that one cannot be replayed to its sender.
type role byte

const (
	dialler  role = 'd'
	acceptor role = 'a'
)

// ErrWrongCookie means that the other end has not proved this node's cookie, or has not accepted our proof.
var ErrWrongCookie = &Refusal{Text: "wrong cookie: the nodes of a cluster need the same one, from --cookie-file or RABBITMQ_ERLANG_COOKIE"}

// session is a connection whose greetings are under way.
type session struct {
	*conn
	versions         Versions
	cookie, material []byte
}

func (p *Port) secure(raw net.Conn, wrap func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) (s session, err error) {
	under := &socket{Conn: raw}
	s.conn = &conn{Conn: wrap(under, config), socket: under}
	s.versions = p.opts.Versions
	if err := s.Handshake(); err != nil {
		return s, fmt.Errorf("the other end is not a Leveret cluster port: %w", err)
	}
	s.cookie, err = p.opts.Cookie()
	if err != nil {
		return s, &Refusal{Text: err.Error()}
	}
	state := s.ConnectionState()
	s.material, err = state.ExportKeyingMaterial(exporterLabel, nil, sha256.Size)
	return s, err
}

// greet is the dialler's half of the handshake.
func (p *Port) greet(raw net.Conn, hello greeting) (net.Conn, error) {
	// The certificate is not checked. An attacker in the middle has two sessions, and the proof for one fails in the other.
	config := &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, DynamicRecordSizingDisabled: true}
	s, err := p.secure(raw, tls.Client, config)
	if err != nil {
		return nil, err
	}
	if err := s.send(dialler, hello); err != nil {
		return nil, err
	}
	reply, err := s.receive(acceptor)
	if err != nil {
		return nil, err
	}
	if refusal := s.agreeOnVersion(reply.versions); refusal != nil {
		return nil, refusal
	}
	if reply.refusal.Text != "" {
		return nil, &reply.refusal
	}
	return s.conn, nil
}

// awaitGreeting is the acceptor's half of the handshake, up to its reply.
func (p *Port) awaitGreeting(raw net.Conn) (s session, hello greeting, err error) {
	config, err := p.serverTLS()
	if err != nil {
		return s, hello, err
	}
	if s, err = p.secure(raw, tls.Server, config); err != nil {
		return s, hello, err
	}
	hello, err = s.receive(dialler)
	if err != nil {
		// This tells the dialler our version, or that its cookie is wrong.
		_, _ = s.Write(newGreeting(s.versions.Lowest, make([]byte, sha256.Size), nil))
	}
	return s, hello, err
}

func (s session) agreeOnVersion(other Versions) (refusal *Refusal) {
	s.version, refusal = s.versions.negotiate(other)
	return refusal
}

func (s session) proof(sender role, body []byte) []byte {
	mac := hmac.New(sha256.New, s.cookie)
	mac.Write([]byte{byte(sender)})
	mac.Write(s.material)
	mac.Write(body)
	return mac.Sum(nil)
}

func newGreeting(lowestVersion uint32, proof, body []byte) []byte {
	head := binary.BigEndian.AppendUint16(nil, uint16(lowestVersion))
	head = binary.BigEndian.AppendUint16(head, uint16(len(body)))
	return slices.Concat(head, proof, body)
}

func (s session) send(sender role, g greeting) error {
	g.versions = s.versions
	body := g.encode()
	_, err := s.Write(newGreeting(s.versions.Lowest, s.proof(sender, body), body))
	return err
}

func (s session) receive(sender role) (greeting, error) {
	var head [greetingHead]byte
	if _, err := io.ReadFull(s, head[:]); err != nil {
		return greeting{}, err
	}
	lowest := uint32(binary.BigEndian.Uint16(head[:]))
	size := binary.BigEndian.Uint16(head[2:])
	if lowest < firstRangeVersion {
		const advice = "stop all nodes, upgrade them, and start them again"
		return greeting{}, &Refusal{Text: fmt.Sprintf("the other node speaks version %d of the cluster protocol, and this one %v: %s", lowest, s.versions, advice)}
	}
	if size > maxGreetingBody {
		return greeting{}, &Refusal{Text: fmt.Sprintf("a greeting of %d bytes is over the limit of %d", size, maxGreetingBody)}
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(s, body); err != nil {
		return greeting{}, err
	}
	switch {
	case hmac.Equal(head[4:], s.proof(sender, body)):
		return parseGreeting(body)
	case lowest > s.versions.Highest: // it may prove the cookie in a way that we do not know
		return greeting{}, s.versions.mismatch(Versions{lowest, lowest})
	}
	return greeting{}, ErrWrongCookie
}

// newServerTLS makes a key that lasts as long as the process.
func newServerTLS() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
	}, err
}
