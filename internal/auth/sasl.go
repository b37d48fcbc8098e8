package auth

import (
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
)

// The SASL mechanisms. Each takes one response, and sends no challenge.
const (
	MechanismAnonymous = "ANONYMOUS"
	MechanismPlain     = "PLAIN"
	MechanismAMQPlain  = "AMQPLAIN"
	MechanismExternal  = "EXTERNAL"
)

// Mechanisms lists all that are known, in the default order.
func Mechanisms() []string {
	return []string{MechanismAnonymous, MechanismPlain, MechanismAMQPlain, MechanismExternal}
}

// Offer returns those of the configured mechanisms that can work for a client with or without a verified certificate.
func (s *Service) Offer(configured []string, certified bool) []string {
	return slices.DeleteFunc(slices.Clone(configured), func(name string) bool {
		switch name {
		case MechanismExternal:
			return !certified
		case MechanismAnonymous:
			return !s.AllowsAnonymous()
		}
		return !slices.Contains(Mechanisms(), name)
	})
}

// ParseSASL reads a client's response, and reports whether it is well-formed. The caller has checked
// that the mechanism was offered, and for EXTERNAL gives the name in the client's certificate.
func ParseSASL(mechanism, response, certifiedName string) (c Credentials, ok bool) {
	switch mechanism {
	case MechanismAnonymous:
		return Credentials{Proof: Anonymous}, true
	case MechanismExternal:
		return Credentials{Proof: Verified, Name: certifiedName}, true
	case MechanismPlain:
		// The first part asks to act as a user, which is allowed only if that is the same one.
		parts := strings.SplitN(response, "\x00", 4)
		if len(parts) == 3 && (parts[0] == "" || parts[0] == parts[1]) {
			return Credentials{Name: parts[1], Password: parts[2]}, true
		}
	case MechanismAMQPlain:
		name, hasName := frame.Table(response).Get("LOGIN")
		password, hasPassword := frame.Table(response).Get("PASSWORD")
		if hasName && hasPassword {
			return Credentials{Name: string(name.Data), Password: string(password.Data)}, true
		}
	}
	return Credentials{}, false
}
