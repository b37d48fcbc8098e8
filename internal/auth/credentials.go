package auth

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net"
	"strings"
)

// Proof is how a client shows who it is.
type Proof uint8

// The proofs.
const (
	// Password comes with a name and a password.
	Password Proof = iota
	// Verified comes with a name that the caller has checked, such as that of a client's certificate.
	Verified
	// Anonymous comes with nothing.
	Anonymous
)

// Credentials are what a client presents.
type Credentials struct {
	Proof          Proof
	Name, Password string
	// Loopback says that the client is on this machine.
	Loopback bool
}

// IsLoopback reports whether a client's address is on this machine.
func IsLoopback(remote net.Addr) bool {
	address, ok := remote.(*net.TCPAddr)
	return ok && address != nil && address.IP.IsLoopback()
}

// VerifiedCertificate returns the client's certificate if the listener has verified one, and else nil.
func VerifiedCertificate(state *tls.ConnectionState) *x509.Certificate {
	if state == nil || len(state.VerifiedChains) == 0 {
		return nil
	}
	return state.VerifiedChains[0][0]
}

// CertificateName returns the user name in a certificate: its common name, or else its distinguished name.
// That is written as RFC 4514 does, from the certificate's own sequence, which Subject.String would reorder.
func CertificateName(certificate *x509.Certificate, distinguished bool) string {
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
