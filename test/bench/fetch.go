package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"time"
)

const requestTimeout = 10 * time.Second

var plainTransport = newTransport(nil, false)

// newTransport adds no Accept-Encoding, as wrk sends none.
func newTransport(roots *x509.CertPool, http2 bool) *http.Transport {
	return &http.Transport{
		DisableCompression: true, IdleConnTimeout: time.Second,
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2,
	}
}

// answer is a response, read to its end.
type answer struct {
	status int
	header http.Header
	body   string
}

func fetch(ctx context.Context, transport *http.Transport, url string, header http.Header, timeout time.Duration) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer{}, err
	}
	request.Header = header
	response, err := (&http.Client{Transport: transport, Timeout: timeout}).Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{status: response.StatusCode, header: response.Header, body: string(body)}, err
}

// download returns the body of an answer that must be a 200.
func download(ctx context.Context, url string, timeout time.Duration) (string, error) {
	got, err := fetch(ctx, plainTransport, url, http.Header{}, timeout)
	if err == nil && got.status != http.StatusOK {
		err = fmt.Errorf("GET %s: status %d: %.200s", url, got.status, got.body)
	}
	return got.body, err
}
