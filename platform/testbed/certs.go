package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// CA is a certificate authority that lasts for one test.
type CA struct {
	// File holds the CA's certificate, in PEM.
	File string
	// Pool trusts this CA alone.
	Pool *x509.CertPool
	t    testing.TB
	own  Certificate
}

// Certificate is a certificate and its key, as PEM files and in memory.
type Certificate struct {
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// NewCA returns a new authority, unrelated to any other.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca := &CA{t: t, Pool: x509.NewCertPool()}
	ca.own = ca.issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "test CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
		NotBefore:             time.Now().Add(-72 * time.Hour),
		NotAfter:              time.Now().Add(72 * time.Hour),
	})
	ca.File = ca.own.CertFile
	ca.Pool.AddCert(ca.own.TLS.Leaf)
	return ca
}

// Server issues a certificate for a server on loopback.
func (ca *CA) Server() Certificate {
	return ca.leaf("localhost", -time.Hour, x509.ExtKeyUsageServerAuth)
}

// Client issues a certificate for a client.
func (ca *CA) Client() Certificate {
	return ca.leaf("client", -time.Hour, x509.ExtKeyUsageClientAuth)
}

// Expired issues a certificate, for a server or a client, that has run out.
func (ca *CA) Expired() Certificate {
	return ca.leaf("expired", -48*time.Hour, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
}

// NotYetValid issues a certificate, for a server or a client, that starts
// tomorrow.
func (ca *CA) NotYetValid() Certificate {
	return ca.leaf("early", 24*time.Hour, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
}

// ClientConfig trusts this CA, and shows the certificate if one is given, even
// to a server that asks for another CA's.
func (ca *CA) ClientConfig(shown ...Certificate) *tls.Config {
	config := &tls.Config{RootCAs: ca.Pool, ServerName: "localhost"}
	if len(shown) > 0 {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown[0].TLS, nil }
	}
	return config
}

// leaf issues a certificate that lasts a day.
func (ca *CA) leaf(name string, startsIn time.Duration, usages ...x509.ExtKeyUsage) Certificate {
	return ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: usages,
		NotBefore:   time.Now().Add(startsIn),
		NotAfter:    time.Now().Add(startsIn + 24*time.Hour),
	})
}

func (ca *CA) issue(template *x509.Certificate) Certificate {
	ca.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(ca.t, err)
	parent, signer := ca.own.TLS.Leaf, ca.own.TLS.PrivateKey
	if template.IsCA {
		parent, signer = template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	must(ca.t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(ca.t, err)

	dir := ca.t.TempDir()
	issued := Certificate{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	must(ca.t, os.WriteFile(issued.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	must(ca.t, os.WriteFile(issued.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	issued.TLS, err = tls.LoadX509KeyPair(issued.CertFile, issued.KeyFile)
	must(ca.t, err)
	return issued
}
