package catalog

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"fmt"
	"hash"
	"log/slog"
	"slices"
)

// The values of User.HashAlgorithm, as RabbitMQ's definitions files spell them.
const (
	HashSHA256 = "rabbit_password_hashing_sha256"
	HashSHA512 = "rabbit_password_hashing_sha512"
	HashMD5    = "rabbit_password_hashing_md5"
)

const saltSize = 4

var hashes = map[string]func() hash.Hash{"": sha256.New, HashSHA256: sha256.New, HashSHA512: sha512.New, HashMD5: md5.New}

// NewUser returns a user whose password is hashed with SHA-256 and a fresh salt.
func NewUser(name, password string, tags ...string) User {
	salt := make([]byte, saltSize)
	_, _ = rand.Read(salt) // documented never to fail
	return User{Name: name, PasswordHash: saltedHash(sha256.New(), salt, password), HashAlgorithm: HashSHA256, Tags: tags}
}

// CheckPassword compares in constant time. An empty hash or an unknown algorithm matches nothing.
func (u User) CheckPassword(password string) bool {
	newHash, known := hashes[u.HashAlgorithm]
	if !known || len(u.PasswordHash) < saltSize {
		return false
	}
	return subtle.ConstantTimeCompare(u.PasswordHash, saltedHash(newHash(), u.PasswordHash[:saltSize], password)) == 1
}

func saltedHash(h hash.Hash, salt []byte, password string) []byte {
	h.Write(salt)
	h.Write([]byte(password))
	return h.Sum(slices.Clone(salt))
}

// Format prints the name and tags under every verb, so that none reveals the hash.
func (u User) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "user %q %q", u.Name, u.Tags) // a Formatter cannot report an error
}

// LogValue logs a user as its name.
func (u User) LogValue() slog.Value { return slog.StringValue(u.Name) }
