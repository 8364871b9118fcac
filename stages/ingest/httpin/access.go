package httpin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"github.com/penstock-buffer/penstock/codecs/lines"
)

const maxToken = 4 << 10

// Token is a bearer token that can be replaced while it is in use.
type Token struct {
	path string
	// digest is compared in place of the token, so that timing does not reveal
	// even the token's length.
	digest atomic.Pointer[[sha256.Size]byte]
}

// LoadToken reads a file whose one line is the token.
func LoadToken(path string) (*Token, error) {
	t := &Token{path: path}
	if err := t.Reload(); err != nil {
		return nil, err
	}
	return t, nil
}

// Reload reads the file again. After an error the old token stays in use.
func (t *Token) Reload() error {
	file, err := os.Open(t.path)
	if err != nil {
		return fmt.Errorf("http-token-file: %w", err)
	}
	defer func() { _ = file.Close() }()
	token, err := readToken(file)
	if err != nil {
		return fmt.Errorf("http-token-file: %s: %w", t.path, err)
	}
	digest := sha256.Sum256([]byte(token))
	t.digest.Store(&digest)
	return nil
}

func readToken(file io.Reader) (string, error) {
	var words []string
	for reader := lines.NewReader(file, lines.Options{Packing: lines.Plain, MaxBytes: maxToken}); ; {
		line, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", err
		}
		words = append(words, strings.Fields(string(line))...)
	}
	switch {
	case len(words) == 0:
		return "", errors.New("the file is empty")
	case len(words) > 1 || strings.ContainsFunc(words[0], func(r rune) bool { return r < '!' || r > '~' }):
		return "", errors.New("the file must hold the token alone, as one word of printable ASCII")
	}
	return words[0], nil
}

func (t *Token) matches(authorization string) bool {
	scheme, token, _ := strings.Cut(authorization, " ")
	digest := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return subtle.ConstantTimeCompare(digest[:], t.digest.Load()[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

func (s *Server) checkAccess(r *http.Request) *refusal {
	authorization := r.Header.Get("Authorization")
	switch {
	case r.Header["Origin"] != nil:
		// Any web page can have a browser post to loopback.
		return refuse(http.StatusForbidden, "a request with an Origin header comes from a browser, and is not taken")
	case s.Token == nil && !s.TakesCertificates, r.TLS != nil && len(r.TLS.VerifiedChains) > 0:
		return nil
	case s.Token == nil:
		return refuse(http.StatusForbidden, "a client certificate is needed")
	case authorization == "":
		return refuse(http.StatusUnauthorized, "a token is needed, as 'Authorization: Bearer TOKEN'")
	case !s.Token.matches(authorization):
		return refuse(http.StatusUnauthorized, "the bearer token is wrong")
	}
	return nil
}
