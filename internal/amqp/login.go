package amqp

import (
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
)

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
	mechanisms := opts.Broker.Auth().Offer(opts.Mechanisms, certified)
	start := frame.ConnectionStart{
		VersionMinor: 9, ServerProperties: serverProperties(clusterName), Mechanisms: strings.Join(mechanisms, " "), Locales: "en_US",
	}
	return offer{mechanisms, start.Append(nil, 0)}
}

func (c *connection) offer() *offer {
	allowed := c.server.opts.AllowsExternal
	if auth.VerifiedCertificate(c.Net.TLS()) != nil && (allowed == nil || allowed()) {
		return &c.server.currentOffers().certified
	}
	return &c.server.currentOffers().plain
}

// credentials reads the response in connection.start-ok.
func (c *connection) credentials(mechanism, response string) (auth.Credentials, error) {
	if c.Admit != nil {
		return auth.Credentials{}, nil
	}
	if !slices.Contains(c.offer().mechanisms, mechanism) {
		return auth.Credentials{}, amqperr.Errorf(frame.CommandInvalid, "unknown authentication mechanism '%s'", mechanism)
	}
	var certified string
	if mechanism == auth.MechanismExternal {
		certified = auth.CertificateName(auth.VerifiedCertificate(c.Net.TLS()), c.server.opts.LoginFromDN)
	}
	credentials, ok := auth.ParseSASL(mechanism, response, certified)
	if !ok {
		return credentials, amqperr.Errorf(frame.SyntaxError, "the response to authentication mechanism %s is malformed", mechanism)
	}
	return credentials, nil
}
