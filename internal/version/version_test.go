package version

import (
	"runtime/debug"
	"testing"
)

func TestCommit(t *testing.T) {
	for _, tc := range []struct{ version, revision, want string }{
		{"v1.2.0", "0123456789abcdef", "0123456789abcdef"},
		{"v0.0.0-20260102030405-0123456789ab", "", "0123456789ab"},
		{"v1.2.1-0.20260102030405-0123456789ab", "", "0123456789ab"},
		{"v1.2.0", "", ""},
		{"(devel)", "", ""},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: tc.version}}
		if tc.revision != "" {
			info.Settings = []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: tc.revision}}
		}
		if got := commit(info); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}
