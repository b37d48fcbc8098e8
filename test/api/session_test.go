package api

import (
	"net/http"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestCookieSession(t *testing.T) {
	t.Parallel()
	guest := start(t)
	guest.must("PUT users/u", `{"password":"p","tags":"administrator"}`)
	nobody := guest.as("", "")
	console := nobody.with("X-Requested-With", "leveret")
	logIn := func() string {
		cookie, err := http.ParseSetCookie(console.expect(200, "POST login", `{"username":"u","password":"p"}`).header.Get("Set-Cookie"))
		target.Must(t, err)
		if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.MaxAge <= 0 {
			t.Errorf("cookie: %v", cookie)
		}
		return cookie.Name + "=" + cookie.Value
	}

	if got := nobody.expect(401, "GET whoami", "").header.Get("WWW-Authenticate"); got != `Basic realm="RabbitMQ Management"` {
		t.Errorf("challenge: %q", got)
	}
	if got := console.expect(401, "POST login", `{"username":"u","password":"wrong"}`).header; got.Get("WWW-Authenticate")+got.Get("Set-Cookie") != "" {
		t.Errorf("a failed login has headers %v", got)
	}

	cookie := logIn()
	in := console.with("Cookie", cookie)
	in.expect(200, "GET whoami", "")
	nobody.with("Cookie", cookie).expect(401, "GET whoami", "")
	in.with("Sec-Fetch-Site", "cross-site").expect(403, "PUT vhosts/v", "")
	guest.with("Sec-Fetch-Site", "same-site").expect(403, "PUT vhosts/v", "")
	in.with("Sec-Fetch-Site", "same-origin").expect(201, "PUT vhosts/v", "")
	in.expect(204, "POST logout", "")
	in.expect(401, "GET whoami", "")

	in = console.with("Cookie", logIn())
	guest.with("If-Match", "*").must("PUT users/u", `{"tags":"management"}`)
	in.expect(401, "GET users", "")
	in.expect(200, "GET whoami", "")
	guest.with("If-Match", "*").must("PUT users/u", `{"password":"new"}`)
	in.expect(401, "GET whoami", "")
}
