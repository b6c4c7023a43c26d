// Package testcert makes throwaway certificates for tests and benchmarks.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Identity is a certificate for servers and clients alike, from an authority of its own.
type Identity struct {
	// CA, Cert and Key are the paths of PEM files.
	CA, Cert, Key string
	// Pair is the certificate with its key.
	Pair tls.Certificate
	// Roots trusts this identity and no other.
	Roots *x509.CertPool
}

// New writes ca.pem, cert.pem and key.pem into dir. Hosts are names or addresses, and the first
// is the certificate's common name too.
func New(dir string, hosts ...string) (*Identity, error) {
	authority, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: hosts[0]}}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, address)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	id := &Identity{
		CA: filepath.Join(dir, "ca.pem"), Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem"),
		Roots: x509.NewCertPool(),
	}
	id.Roots.AddCert(authority.Leaf)
	if id.Pair, err = issue(leaf, &authority); err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(id.Pair.PrivateKey)
	return id, errors.Join(err,
		writePEM(id.CA, "CERTIFICATE", authority.Leaf.Raw),
		writePEM(id.Cert, "CERTIFICATE", id.Pair.Leaf.Raw),
		writePEM(id.Key, "PRIVATE KEY", key))
}

// issue gives a template a new key, and signs it. Without an issuer it signs itself.
func issue(template *x509.Certificate, issuer *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
