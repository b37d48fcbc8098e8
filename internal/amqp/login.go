package amqp

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
)

const external = "EXTERNAL"

var defaultMechanisms = []string{"ANONYMOUS", "PLAIN", "AMQPLAIN", external}

// offer is a set of SASL mechanisms, with the connection.start that names them.
type offer struct {
	mechanisms []string
	start      []byte
}

// offers are those for clients without and with a certificate, as of one value of the cluster's name.
type offers struct {
	named            string
	plain, certified offer
}

// currentOffers follows the name, by which federation links know where a message has been.
func (s *Server) currentOffers() *offers {
	named, _ := catalog.Get(s.opts.Broker.Catalog(), catalog.Parameter{Name: "cluster_name"})
	current := s.offers.Load()
	if current == nil || current.named != string(named.Value) {
		var name string
		if s.opts.ClusterName != nil {
			name = s.opts.ClusterName()
		}
		current = &offers{string(named.Value), newOffer(&s.opts, name, false), newOffer(&s.opts, name, true)}
		s.offers.Store(current)
	}
	return current
}

func newOffer(opts *Options, clusterName string, certified bool) offer {
	mechanisms := slices.DeleteFunc(slices.Clone(opts.Mechanisms), func(name string) bool {
		return !slices.Contains(defaultMechanisms, name) || name == external && !certified || name == "ANONYMOUS" && !opts.Broker.AllowsAnonymous()
	})
	start := frame.ConnectionStart{
		VersionMinor: 9, ServerProperties: serverProperties(clusterName), Mechanisms: strings.Join(mechanisms, " "), Locales: "en_US",
	}
	return offer{mechanisms, start.Append(nil, 0)}
}

// certificate returns the client's, if it has one that the listener has verified.
func (c *connection) certificate() *x509.Certificate {
	if state := c.net.TLS(); state != nil && len(state.VerifiedChains) > 0 {
		return state.VerifiedChains[0][0]
	}
	return nil
}

func (c *connection) offer() *offer {
	allowed := c.server.opts.AllowsExternal
	if c.certificate() != nil && (allowed == nil || allowed()) {
		return &c.server.currentOffers().certified
	}
	return &c.server.currentOffers().plain
}

// login returns a *broker.Error for a response that breaks the protocol, and any other error, for the log, for one that is refused.
func (c *connection) login(mechanism, response string) (catalog.User, error) {
	if c.admit != nil {
		return catalog.User{}, nil
	}
	if !slices.Contains(c.offer().mechanisms, mechanism) {
		return catalog.User{}, amqperr.Errorf(frame.CommandInvalid, "unknown authentication mechanism '%s'", mechanism)
	}
	o := &c.server.opts
	peer, _ := c.net.RemoteAddr().(*net.TCPAddr)
	local := peer != nil && peer.IP.IsLoopback()
	switch mechanism {
	case "ANONYMOUS":
		return o.Broker.LoginAnonymous(local)
	case external:
		return o.Broker.LoginCertified(certifiedName(c.certificate(), o.LoginFromDN), local)
	case "PLAIN":
		if parts := strings.SplitN(response, "\x00", 4); len(parts) == 3 && (parts[0] == "" || parts[0] == parts[1]) {
			return o.Broker.Login(parts[1], parts[2], local)
		}
	case "AMQPLAIN":
		name, hasName := frame.Table(response).Get("LOGIN")
		secret, hasSecret := frame.Table(response).Get("PASSWORD")
		if hasName && hasSecret {
			return o.Broker.Login(string(name.Data), string(secret.Data), local)
		}
	}
	return catalog.User{}, amqperr.Errorf(frame.SyntaxError, "the response to authentication mechanism %s is malformed", mechanism)
}

// certifiedName writes a distinguished name as RFC 4514 does, from the certificate's own sequence, which Subject.String would reorder.
func certifiedName(certificate *x509.Certificate, distinguished bool) string {
	if !distinguished {
		return commonName(certificate)
	}
	var subject pkix.RDNSequence
	if _, err := asn1.Unmarshal(certificate.RawSubject, &subject); err != nil {
		return ""
	}
	return subject.String()
}

// commonName joins several with commas, as RabbitMQ does. Subject.CommonName is only the last, which could pass for another user.
func commonName(certificate *x509.Certificate) string {
	var names []string
	for _, attribute := range certificate.Subject.Names {
		if attribute.Type.Equal(asn1.ObjectIdentifier{2, 5, 4, 3}) {
			names = append(names, fmt.Sprint(attribute.Value))
		}
	}
	return strings.Join(names, ",")
}
