package node

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/config"
)

// certificate is a listener's TLS files, as they were when they were last read whole.
type certificate struct {
	files   config.TLS
	current atomic.Pointer[tls.Config]
}

func loadCertificate(files config.TLS) (*certificate, error) {
	c := &certificate{files: files}
	return c, c.reload()
}

// reload affects only later handshakes, and nothing if it fails.
func (c *certificate) reload() error {
	f := c.files
	keyFile := cmp.Or(f.KeyFile, f.CertFile)
	pair, err := tls.LoadX509KeyPair(f.CertFile, keyFile)
	if err != nil {
		return fmt.Errorf("cannot use the certificate %s with the key %s (both must be PEM, and the key not encrypted): %w", f.CertFile, keyFile, err)
	}
	// A resumed session would outlive the authority that admitted its client.
	next := &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: f.ClientAuth(), SessionTicketsDisabled: f.VerifyPeer}
	if len(f.Versions) > 0 {
		next.MinVersion, next.MaxVersion = slices.Min(f.Versions), slices.Max(f.Versions)
	}
	if f.VerifyPeer {
		authorities, err := os.ReadFile(f.CAFile)
		if err != nil {
			return fmt.Errorf("cannot read the certificate authorities: %w", err)
		}
		if next.ClientCAs = x509.NewCertPool(); !next.ClientCAs.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("%s holds no PEM certificate", f.CAFile)
		}
	}
	c.current.Store(next)
	return nil
}

func (c *certificate) serverConfig() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.current.Load(), nil }}
}

func (c *certificate) expires() time.Time { return c.current.Load().Certificates[0].Leaf.NotAfter }
