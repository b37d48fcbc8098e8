package ctl_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

// issue makes a certificate that is good for 30 days. With no issuer it is an authority.
func issue(name string, issuer *tls.Certificate) *tls.Certificate {
	return issueTo(pkix.Name{CommonName: name}, issuer == nil, issuer)
}

func issueTo(subject pkix.Name, isAuthority bool, issuer *tls.Certificate) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: subject, IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: isAuthority, BasicConstraintsValid: true,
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
		auth_mechanisms.1 = PLAIN
		auth_mechanisms.2 = EXTERNAL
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

// tlsBroker has a certificate that its authority signed, and the user ann, who has no password.
type tlsBroker struct {
	sh  *shell
	url string
}

func startTLS(t *testing.T, authorities, keys string) tlsBroker {
	t.Helper()
	dir := t.TempDir()
	_, sh := start(t, "--free-ports", "--config", writeFile(t, dir, "rabbitmq.conf", fmt.Sprintf(
		"ssl_options.certfile = %s\nssl_options.cacertfile = %s\nssl_cert_login_from = common_name\n%s",
		writeFile(t, dir, "server.pem", toPEM(issue("server", nil))), writeFile(t, dir, "ca.pem", authorities), keys)))
	sh.ok("rabbitmqctl add_user ann x && rabbitmqctl clear_password ann && rabbitmqctl set_permissions ann '.*' '.*' '.*'")
	return tlsBroker{sh, "amqps://127.0.0.1:" + portOf(sh, "amqp/ssl") + "/"}
}

var guest = &amqp.PlainAuth{Username: "guest", Password: "guest"}

func (b tlsBroker) expect(want bool, what string, client *tls.Config, login amqp.Authentication) {
	b.sh.t.Helper()
	client.InsecureSkipVerify = true // the server's checks are what is tested
	conn, err := amqp.DialConfig(b.url, amqp.Config{SASL: []amqp.Authentication{login}, TLSClientConfig: client})
	if err == nil {
		_ = conn.Close()
	}
	if (err == nil) != want {
		b.sh.t.Errorf("%s: admitted should be %v, and the error is %v", what, want, err)
	}
}

func showing(client *tls.Certificate, intermediates ...*tls.Certificate) *tls.Config {
	chain := *client
	for _, intermediate := range intermediates {
		chain.Certificate = append(chain.Certificate, intermediate.Leaf.Raw)
	}
	return &tls.Config{GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &chain, nil }}
}

func TestVerifyPeerAloneNeedsACertificateAndAPassword(t *testing.T) {
	t.Parallel()
	authority := issue("authority", nil)
	ann, b := issue("ann", authority), startTLS(t, toPEM(authority), "ssl_options.verify = verify_peer")
	b.expect(true, "a certificate and a password", showing(ann), guest)
	b.expect(false, "no certificate", &tls.Config{}, guest)
	b.expect(false, "EXTERNAL, which is not listed", showing(ann), &amqp.ExternalAuth{})
	cbc := showing(ann)
	cbc.MaxVersion, cbc.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA}
	b.expect(false, "a suite that RabbitMQ leaves out", cbc, guest)
}

func TestDepthAndExternal(t *testing.T) {
	t.Parallel()
	root := issue("root", nil)
	inFile := issueTo(pkix.Name{CommonName: "in the file"}, true, root)
	second := issueTo(pkix.Name{CommonName: "second"}, true, inFile)
	b := startTLS(t, toPEM(root)+toPEM(inFile), "ssl_options.verify = verify_peer\nssl_options.depth = 1\nauth_mechanisms.1 = EXTERNAL")
	external, ann := &amqp.ExternalAuth{}, issue("ann", inFile)
	b.expect(true, "one intermediate", showing(ann), external)
	b.expect(false, "two intermediates", showing(issue("ann", second), second), external)
	commonName := asn1.ObjectIdentifier{2, 5, 4, 3}
	twoNames := pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{{Type: commonName, Value: "bob"}, {Type: commonName, Value: "ann"}}}
	b.expect(false, "ann as a second common name", showing(issueTo(twoNames, false, root)), external)
	b.sh.ok("rabbitmq-plugins disable rabbitmq_auth_mechanism_ssl")
	b.expect(false, "EXTERNAL without its plugin", showing(ann), external)
}

func TestAnIntermediateAuthorityNeedsItsRoot(t *testing.T) {
	t.Parallel()
	root := issue("root", nil)
	public := issueTo(pkix.Name{CommonName: "signs the server"}, true, issue("public root", nil))
	b := startTLS(t, toPEM(public)+toPEM(root), "ssl_options.verify = verify_peer")
	b.expect(true, "under the root", showing(issue("ann", root)), guest)
	b.expect(false, "under the server's intermediate", showing(issue("ann", public)), guest)

	b = startTLS(t, toPEM(root), "ssl_options.verify = verify_peer\nleveret.tls_ca = "+writeFile(t, t.TempDir(), "ca.pem", toPEM(public)))
	b.expect(true, "under an intermediate that was named to be trusted", showing(issue("ann", public)), guest)
}

func TestOnlyListedVersionsAndCiphers(t *testing.T) {
	t.Parallel()
	only := func(version uint16, suites ...uint16) *tls.Config {
		return &tls.Config{MinVersion: version, MaxVersion: version, CipherSuites: suites}
	}
	b := startTLS(t, "", "ssl_options.ciphers.1 = ECDHE-ECDSA-AES256-GCM-SHA384")
	b.expect(true, "the listed suite", only(tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384), guest)
	b.expect(false, "another suite", only(tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256), guest)
	b.expect(false, "TLS 1.3, of which no suite is listed", only(tls.VersionTLS13), guest)

	b = startTLS(t, "", "ssl_options.versions.1 = tlsv1.3\nssl_options.versions.2 = tlsv1.1")
	for version, want := range map[uint16]bool{tls.VersionTLS11: true, tls.VersionTLS12: false, tls.VersionTLS13: true} {
		b.expect(want, tls.VersionName(version), only(version), guest)
	}
}

func TestWebSocketOverTLS(t *testing.T) {
	t.Parallel()
	authority := issue("authority", nil)
	_, sh := start(t, "--free-ports", "--tls-cert", writeFile(t, t.TempDir(), "server.pem", toPEM(issue("server", authority))))
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	ws, _, err := websocket.Dial(t.Context(), "wss://127.0.0.1:"+portOf(sh, "https")+"/ws", &websocket.DialOptions{HTTPClient: client})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = ws.CloseNow() }()
	ws.SetReadLimit(-1)

	body := strings.Repeat("é", 1<<20)
	frames := "CONNECT\n\n\x00SUBSCRIBE\ndestination:/queue/q\n\n\x00SEND\ndestination:/queue/q\n\n" + body + "\x00"
	if err := ws.Write(t.Context(), websocket.MessageText, []byte(frames)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"CONNECTED\n", "\n\n" + body + "\x00"} {
		if _, got, err := ws.Read(t.Context()); err != nil || !strings.Contains(string(got), want) {
			t.Fatalf("got %.100q and %v, want %.100q", got, err, want)
		}
	}
	sh.prints("rabbitmqctl -s list_connections ssl", "true\n")
}
