// Package cluster reads the settings that the sinks for clustered servers
// share: a list of hosts, a login, and whether to use TLS.
package cluster

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/tlsfiles"
)

// Options returns a sink's own options, followed by those that Parse reads.
func Options(own ...sinksdk.Option) []sinksdk.Option {
	return slices.Concat(own, []sinksdk.Option{
		{Name: "password", Secret: true, Help: "the password of the URL's user"},
		{Name: "tls", Help: "true to connect with TLS; any other tls option implies it"},
	}, tlsfiles.Options())
}

// Target is SCHEME://USER:PASSWORD@HOST,HOST/PATH?QUERY, decoded.
type Target struct {
	User string
	// Hosts each have a port.
	Hosts []string
	// Path has no leading slash.
	Path   string
	Query  url.Values
	Secure bool

	config      sinksdk.Config
	urlPassword string
}

// Parse reads a sink's URL. Hosts without a port get one of the two defaults.
// Errors never quote the URL, since a mistyped password can land in any part.
func Parse(config sinksdk.Config, plainPort, tlsPort string) (Target, error) {
	secure, err := wantsTLS(config.Options)
	if err != nil {
		return Target{}, err
	}
	// url.Parse cannot read a list of hosts, so it gets the URL without them.
	_, rest, _ := strings.Cut(config.URL, "://")
	end := strings.IndexAny(rest+"/", "/?")
	start := strings.LastIndexByte(rest[:end], '@') + 1
	parsed, err := url.Parse("//" + rest[:start] + "host" + rest[end:])
	if err != nil || strings.Contains(rest[end:], "@") {
		return Target{}, errors.New("the URL is malformed; percent-encode '/', '?', '@', '%' and spaces inside its parts")
	}
	target := Target{User: parsed.User.Username(), Path: strings.TrimPrefix(parsed.Path, "/"), Secure: secure, config: config}
	target.urlPassword, _ = parsed.User.Password()
	if target.Query, err = url.ParseQuery(parsed.RawQuery); err != nil {
		return Target{}, errors.New("the URL's query is malformed")
	}
	if secure {
		plainPort = tlsPort
	}
	for host := range strings.SplitSeq(rest[start:end], ",") {
		parsed, err := url.Parse("//" + host)
		if err != nil || parsed.Hostname() == "" {
			return Target{}, errors.New("the URL needs HOST or HOST:PORT after '://'")
		}
		port := cmp.Or(parsed.Port(), plainPort)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return Target{}, errors.New("a port is a number from 1 to 65535")
		}
		target.Hosts = append(target.Hosts, net.JoinHostPort(parsed.Hostname(), port))
	}
	return target, nil
}

func wantsTLS(options url.Values) (bool, error) {
	implied, err := tlsfiles.Given(options)
	if err != nil || !options.Has("tls") {
		return implied, err
	}
	secure, err := strconv.ParseBool(options.Get("tls"))
	if err != nil {
		return false, fmt.Errorf("tls: %q is neither true nor false", options.Get("tls"))
	}
	if implied && !secure {
		return false, errors.New("tls: false contradicts the other tls options")
	}
	return secure, nil
}

// Login is what a sink presents when it connects.
type Login struct {
	Password string
	// TLS is nil for a plain connection.
	TLS *tls.Config
}

// Login reads the password and certificates as they are now. The password
// option wins over the URL's.
func (t Target) Login() (Login, error) {
	password, err := t.config.Secret("password")
	login := Login{Password: cmp.Or(password, t.urlPassword)}
	if err == nil && t.Secure {
		login.TLS, err = tlsfiles.Load(t.config.Options)
	}
	return login, err
}
