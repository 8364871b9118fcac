// Package tlsfiles reads the options by which a sink names its certificates.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// Options returns the options that Load reads.
func Options() []sinksdk.Option {
	return []sinksdk.Option{
		{Name: "tls-ca", Help: "PEM file of the CA that signed the server's certificate"},
		{Name: "tls-cert", Help: "PEM file of a client certificate"},
		{Name: "tls-key", Help: "PEM file of its key"},
	}
}

// Given reports whether the options name any file. It opens none.
func Given(options url.Values) (bool, error) {
	if options.Has("tls-cert") != options.Has("tls-key") {
		return false, errors.New("tls-cert and tls-key go together")
	}
	return options.Has("tls-ca") || options.Has("tls-cert"), nil
}

// Load reads the files as they are now. Without tls-ca, the system's CAs count.
func Load(options url.Values) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path := options.Get("tls-ca"); options.Has("tls-ca") {
		pem, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls-ca: %s holds no PEM certificate", path)
		}
	}
	if options.Has("tls-cert") {
		certificate, err := tls.LoadX509KeyPair(options.Get("tls-cert"), options.Get("tls-key"))
		if err != nil {
			return nil, fmt.Errorf("tls-cert and tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
