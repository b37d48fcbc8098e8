package mesh

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
)

// Version is that of the cluster protocol, with all its services. Nodes of different versions refuse each other.
const Version = 2

// After the TLS handshake each end sends one greeting, the dialler first:
//
//	version (2 bytes) | length of the body (2) | proof (32) | body, in JSON
//
// The proof is an HMAC-SHA256, under the cookie, of the sender's role, the session's keying material and the body.
// To a greeting that it cannot trust, the acceptor replies with no body and a proof of zeros,
// so a stranger gets nothing against which to try cookies.
const (
	greetingHead    = 4 + sha256.Size
	maxGreetingBody = 4 << 10
	exporterLabel   = "EXPORTER-leveret-cluster"
)

// role keeps a proof from being sent back to its maker.
type role byte

const (
	dialler  role = 'd'
	acceptor role = 'a'
)

// hello is the body of the dialler's greeting.
type hello struct {
	Service Service
	Name    string
	// The rest is for members.
	Cluster  string `json:",omitempty"`
	From, To uint32 `json:",omitempty"`
	Address  string `json:",omitempty"`
}

// answer is the body of the acceptor's.
type answer struct{ Refusal *Refusal }

// Refusal is why two nodes that can reach each other will not talk.
type Refusal struct {
	Text string
	// Forgotten says that the dialler has been removed from the cluster.
	Forgotten bool `json:",omitempty"`
	// Passing says that it will mend by itself.
	Passing bool `json:",omitempty"`
}

func (r *Refusal) Error() string { return r.Text }

// ErrWrongCookie means that the other end has not proved this node's cookie, or has not accepted our proof.
var ErrWrongCookie = &Refusal{Text: "wrong cookie: the nodes of a cluster need the same one, from --cookie-file or RABBITMQ_ERLANG_COOKIE"}

// session is a connection whose greetings are under way.
type session struct {
	*conn
	cookie, material []byte
}

func (p *Port) secure(raw net.Conn, wrap func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) (s session, err error) {
	under := &socket{Conn: raw}
	s.conn = &conn{Conn: wrap(under, config), socket: under}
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

func (p *Port) sayHello(raw net.Conn, h hello) (net.Conn, error) {
	// The certificate says nothing. Someone in the middle has two sessions, and the proof for one fails in the other.
	config := &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, DynamicRecordSizingDisabled: true}
	s, err := p.secure(raw, tls.Client, config)
	if err == nil {
		err = s.send(dialler, h)
	}
	var got answer
	if err == nil {
		err = s.receive(acceptor, &got)
	}
	if err == nil && got.Refusal != nil {
		err = got.Refusal
	}
	return s.conn, err
}

func (p *Port) awaitHello(raw net.Conn) (s session, h hello, err error) {
	config, err := p.serverTLS()
	if err != nil {
		return s, h, err
	}
	if s, err = p.secure(raw, tls.Server, config); err != nil {
		return s, h, err
	}
	if err = s.receive(dialler, &h); err != nil {
		_, _ = s.Write(newGreeting(make([]byte, sha256.Size), nil)) // it tells the dialler our version, or that its cookie is wrong
	}
	return s, h, err
}

func (s session) proof(sender role, body []byte) []byte {
	mac := hmac.New(sha256.New, s.cookie)
	mac.Write([]byte{byte(sender)})
	mac.Write(s.material)
	mac.Write(body)
	return mac.Sum(nil)
}

func newGreeting(proof, body []byte) []byte {
	head := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, Version), uint16(len(body)))
	return append(append(head, proof...), body...)
}

func (s session) send(sender role, message any) error {
	body, err := json.Marshal(message)
	if err == nil {
		_, err = s.Write(newGreeting(s.proof(sender, body), body))
	}
	return err
}

func (s session) receive(sender role, message any) error {
	var head [greetingHead]byte
	if _, err := io.ReadFull(s, head[:]); err != nil {
		return err
	}
	version, size := binary.BigEndian.Uint16(head[:]), binary.BigEndian.Uint16(head[2:])
	if version != Version {
		return &Refusal{Text: fmt.Sprintf("the other node speaks version %d of the cluster protocol, and this one version %d", version, Version)}
	}
	if size > maxGreetingBody {
		return &Refusal{Text: fmt.Sprintf("a greeting of %d bytes is over the limit of %d", size, maxGreetingBody)}
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(s, body); err != nil {
		return err
	}
	if !hmac.Equal(head[4:], s.proof(sender, body)) {
		return ErrWrongCookie
	}
	return json.Unmarshal(body, message)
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
