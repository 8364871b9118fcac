package httpsink

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/httpcall"
)

const maxExcerpt = 300

// judge turns a reply into the result of Write.
func (s *sink) judge(reply *http.Response, body string) error {
	status := reply.StatusCode
	if status/100 == 2 {
		return nil
	}
	cause := fmt.Errorf("%s answered %d %s", s.endpoint.Host, status, http.StatusText(status))
	excerpt := s.excerpt(body)
	// A reply may quote records, so it stays out of an error that status shows.
	s.config.Log.Debug("the endpoint refused a request", zap.Int("status", status), zap.String("reply", excerpt))
	if wait, asked := httpcall.RetryAfter(reply); asked {
		return sinksdk.RetryAfter(wait, cause)
	}
	switch {
	case status == http.StatusBadRequest && s.endpoint.Scheme == "http" && wantsTLS(body):
		return fmt.Errorf("%w: that port expects https://", cause)
	case status == http.StatusBadRequest && wantsCertificate(body):
		return fmt.Errorf("%w: it wants a valid client certificate; check tls-cert and tls-key", cause)
	case status == http.StatusRequestEntityTooLarge:
		return sinksdk.TooLarge(cause)
	case slices.Contains(s.rejectStatus, status):
		return sinksdk.Reject(fmt.Errorf("%w: %q", cause, excerpt))
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w: check the token, password or headers", cause)
	case status/100 == 3:
		if target, err := reply.Location(); err == nil {
			shown := url.URL{Scheme: target.Scheme, Host: target.Host, Path: target.Path}
			return fmt.Errorf("%w: redirects are not followed; if %s takes the records, make it the sink's URL", cause, &shown)
		}
	}
	return cause
}

// wantsTLS knows the 400 that Go, nginx, Apache and Tomcat give to plain HTTP on
// a TLS port. That is a mistake in the URL, and must not cost the backlog.
func wantsTLS(body string) bool {
	return containsAny(body, "HTTP request to an HTTPS server", "sent to HTTPS port", "plain HTTP to an SSL-enabled", "port requires TLS")
}

// wantsCertificate knows nginx's 400 for a missing or expired client certificate.
func wantsCertificate(body string) bool {
	return containsAny(body, "No required SSL certificate was sent", "The SSL certificate error")
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// excerpt returns the start of a reply, without credentials that it echoes.
func (s *sink) excerpt(body string) string {
	for name, values := range s.header {
		for _, value := range values {
			// The last word, so that a token is found without its "Bearer".
			secret := value[strings.LastIndexByte(value, ' ')+1:]
			if secret != "" && defaultHeader(s.settings).Get(name) == "" {
				body = strings.ReplaceAll(body, secret, "xxxxx")
			}
		}
	}
	body = strings.Join(strings.Fields(body), " ")
	return strings.ToValidUTF8(body[:min(len(body), maxExcerpt)], "")
}
