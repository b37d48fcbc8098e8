package console

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func get(path, etag string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	response := httptest.NewRecorder()
	Handler().ServeHTTP(response, request)
	return response
}

func TestEverythingThePageLoadsIsServed(t *testing.T) {
	links := regexp.MustCompile(`(?:src|href)="([^"]+)"`).FindAllStringSubmatch(get("/", "").Body.String(), -1)
	if len(links) == 0 {
		t.Fatal("the page loads nothing")
	}
	for _, link := range links {
		if response := get("/"+link[1], ""); response.Code != http.StatusOK || response.Body.Len() == 0 {
			t.Errorf("%s: status %d, %d bytes", link[1], response.Code, response.Body.Len())
		}
	}
}

func TestEveryResponseCarriesThePolicy(t *testing.T) {
	for path, status := range map[string]int{"/": 200, "/icon.svg": 200, "/web/package.json": 404} {
		response := get(path, "")
		policy := response.Header().Get("Content-Security-Policy")
		if response.Code != status || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: status %d, policy %q", path, response.Code, policy)
		}
	}
}

func TestOnlyAChangedFileIsSentAgain(t *testing.T) {
	etag := get("/console.js", "").Header().Get("ETag")
	if code := get("/console.js", etag).Code; code != http.StatusNotModified {
		t.Errorf("same file: status %d", code)
	}
	if code := get("/console.css", etag).Code; code != http.StatusOK {
		t.Errorf("other file: status %d", code)
	}
}
