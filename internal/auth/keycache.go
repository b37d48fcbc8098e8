package auth

// maxCachedKeys bounds a KeyCache, since clients choose the keys.
const maxCachedKeys = 256

// KeyCache remembers the routing keys that a Matcher has allowed, so that a repeated key
// costs a lookup and no allocation. One goroutine uses it at a time.
type KeyCache struct {
	Matcher Matcher
	allowed map[string]struct{}
}

// Allows reports whether the Matcher has the key.
func (c *KeyCache) Allows(key []byte) bool {
	if _, ok := c.allowed[string(key)]; ok {
		return true
	}
	text := string(key)
	if !c.Matcher.Matches(text) {
		return false
	}
	if c.allowed == nil || len(c.allowed) >= maxCachedKeys {
		c.allowed = map[string]struct{}{}
	}
	c.allowed[text] = struct{}{}
	return true
}
