package ctl_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

// issue makes a certificate that is good for 30 days. With no issuer it is an authority.
func issue(name string, issuer *tls.Certificate) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: issuer == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 30),
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

// toPEM returns a certificate and its key.
func toPEM(c *tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(c.PrivateKey))}))
}

func portOf(sh *shell, protocol string) string {
	return strings.TrimSpace(sh.ok(`rabbitmq-diagnostics -q listeners | sed -n 's|.*port: \([0-9]*\), protocol: ` + protocol + `,.*|\1|p'`))
}

func TestClientCertificatesAndReload(t *testing.T) {
	t.Parallel()
	dir, authority, other := t.TempDir(), issue("authority", nil), issue("other", nil)
	ann, stranger := issue("ann", authority), issue("ann", other)
	serverFile, authorityFile := writeFile(t, dir, "server.pem", toPEM(issue("first", authority))), writeFile(t, dir, "ca.pem", toPEM(authority))
	broker, sh := start(t, "--free-ports", "--config", writeFile(t, dir, "rabbitmq.conf", fmt.Sprintf(`
		ssl_options.certfile = %s
		ssl_options.cacertfile = %s
		ssl_options.verify = verify_peer
		ssl_options.fail_if_no_peer_cert = true
		ssl_cert_login_from = common_name`, serverFile, authorityFile)))
	sh.ok("rabbitmqctl add_user ann x && rabbitmqctl clear_password ann && rabbitmqctl set_permissions ann '.*' '.*' '.*'")

	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	url := "amqps://127.0.0.1:" + portOf(sh, "amqp/ssl") + "/"
	dial := func(client *tls.Certificate, login amqp.Authentication) (*amqp.Connection, error) {
		show := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return client, nil }
		conn, err := amqp.DialConfig(url, amqp.Config{SASL: []amqp.Authentication{login}, TLSClientConfig: &tls.Config{RootCAs: roots, GetClientCertificate: show}})
		if err == nil {
			t.Cleanup(func() { _ = conn.Close() })
		}
		return conn, err
	}
	serverName := func(client *tls.Certificate) string {
		return must(dial(client, &amqp.ExternalAuth{})).ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	refuses := func(client *tls.Certificate) {
		t.Helper()
		if _, err := dial(client, &amqp.PlainAuth{Username: "guest", Password: "guest"}); err == nil {
			t.Error("a client without a trusted certificate got in")
		}
	}
	early := must(dial(ann, &amqp.ExternalAuth{}))
	sh.prints("rabbitmqctl -s list_connections user ssl auth_mechanism peer_cert_subject", "ann\ttrue\tEXTERNAL\tCN=ann\n")
	refuses(&tls.Certificate{})
	refuses(stranger)

	remote := "rabbitmqctl -s list_vhosts --url https://guest:guest@127.0.0.1:" + portOf(sh, "https") + " --cacert " + writeFile(t, dir, "roots.pem", toPEM(authority))
	sh.prints(remote+" --cert "+writeFile(t, dir, "ann.pem", toPEM(ann)), "/\n")
	sh.fails(remote, 69, "unable to perform")
	sh.ok("rabbitmq-diagnostics check_certificate_expiration --within 4 --unit weeks")
	sh.fails("rabbitmq-diagnostics check_certificate_expiration --within 5 --unit weeks", 69, "expires on")

	writeFile(t, dir, "server.pem", "half written")
	sh.fails("rabbitmqctl reload", 69, serverFile)
	if got := serverName(ann); got != "first" {
		t.Errorf("after a failed reload the server is %s", got)
	}

	writeFile(t, dir, "server.pem", toPEM(issue("second", authority)))
	writeFile(t, dir, "ca.pem", toPEM(other))
	broker.Signal(syscall.SIGHUP)
	target.Eventually(t, "the reload", func() bool { return strings.Contains(broker.Log(), "reloaded") })
	if got := serverName(stranger); got != "second" {
		t.Errorf("after a reload the server is %s", got)
	}
	refuses(ann)
	sh.prints(remote+" --cert "+writeFile(t, dir, "stranger.pem", toPEM(stranger)), "/\n")
	must(early.Channel())
}

func TestBadCertificateStopsTheStart(t *testing.T) {
	t.Parallel()
	sh := newShell(t, process.Environment(t, t.TempDir()))
	sh.fails("leveret serve --free-ports --tls-cert missing.pem", 1, "missing.pem")
}
