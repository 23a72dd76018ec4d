package gcp

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/cloud"
)

// identity is Google's default credentials, found anew whenever their file changes.
type identity struct {
	// base is nil for the default transport.
	base http.RoundTripper

	mu          sync.Mutex
	file        []byte
	credentials *auth.Credentials
	transport   http.RoundTripper
}

// current keeps the former credentials while the file is missing or half written.
func (i *identity) current() (*auth.Credentials, http.RoundTripper, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	// With Workload Identity there is no file.
	file, _ := os.ReadFile(os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"))
	if i.credentials == nil || !bytes.Equal(file, i.file) {
		i.file = file
		if err := i.load(); err != nil && i.credentials == nil {
			return nil, nil, fmt.Errorf("no Google credentials: use Workload Identity or set GOOGLE_APPLICATION_CREDENTIALS: %w", err)
		} else if err != nil {
			klog.Background().Error(err, "Cannot use the changed Google credentials file; going on with the former credentials")
		}
	}
	return i.credentials, i.transport, nil
}

func (i *identity) load() error {
	options := &credentials.DetectOptions{Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"}}
	if i.base != nil {
		options.Client = &http.Client{Transport: i.base}
	}
	found, err := credentials.DetectDefault(options)
	if err != nil {
		return err
	}
	client, err := httptransport.NewClient(&httptransport.Options{Credentials: found, DisableTelemetry: true, BaseRoundTripper: cmp.Or(i.base, newTransport())})
	if err == nil {
		i.credentials, i.transport = found, client.Transport
	}
	return err
}

func (i *identity) RoundTrip(request *http.Request) (*http.Response, error) {
	_, transport, err := i.current()
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(request)
}

func newTransport() http.RoundTripper {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{KeepAliveConfig: cloud.KeepAlive}).DialContext,
		ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 100, IdleConnTimeout: 90 * time.Second,
	}
}
