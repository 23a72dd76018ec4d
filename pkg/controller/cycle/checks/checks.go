// Package checks runs a request's HTTP checks. Its errors appear in the request's status,
// so they never include a server's reply or the value of an environment variable.
package checks

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
)

const (
	timeout           = 5 * time.Second
	maxBody           = 1 << 20
	defaultWaitPeriod = 5 * time.Minute
)

// The one placeholder is replaced as text: an endpoint is never run as a template.
var nodeIP = regexp.MustCompile(`\{\{-?\s*\.NodeIP\s*-?\}\}`)

// Check is one HTTP request with its expectations.
type Check struct {
	// WaitPeriod is how long it may take to pass.
	WaitPeriod time.Duration

	method, endpoint string
	codes            []int32
	pattern          *regexp.Regexp
	tls              *tls.Config
}

// Set is a request's checks.
type Set struct {
	Health []Check
	// PreTermination has two entries for each pre-termination check: its trigger, then its health check.
	PreTermination []Check
}

// Compile validates and prepares the checks. Its error names the first invalid one.
func Compile(settings v1.Settings) (set Set, err error) {
	for i, spec := range settings.HealthChecks {
		check, err := compile(http.MethodGet, spec)
		if err != nil {
			return set, fmt.Errorf("healthChecks[%d]: %w", i, err)
		}
		set.Health = append(set.Health, check)
	}
	if settings.SkipPreTerminationChecks {
		return set, nil
	}
	for i, spec := range settings.PreTerminationChecks {
		trigger, triggerErr := compile(http.MethodPost, v1.HealthCheck{
			Endpoint: spec.TriggerEndpoint, ValidStatusCodes: spec.ValidStatusCodes, TLS: spec.TLS, WaitPeriod: spec.HealthCheck.WaitPeriod,
		})
		check, err := compile(http.MethodGet, spec.HealthCheck)
		if err = cmp.Or(triggerErr, err); err != nil {
			return set, fmt.Errorf("preTerminationChecks[%d]: %w", i, err)
		}
		set.PreTermination = append(set.PreTermination, trigger, check)
	}
	return set, nil
}

func compile(method string, spec v1.HealthCheck) (c Check, err error) {
	c = Check{method: method, endpoint: strings.TrimSpace(spec.Endpoint), codes: spec.ValidStatusCodes}
	if len(c.codes) == 0 {
		c.codes = []int32{http.StatusOK}
	}
	sample := nodeIP.ReplaceAllLiteralString(c.endpoint, "192.0.2.1")
	if parsed, err := url.Parse(sample); err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" || strings.Contains(sample, "{{") {
		return c, errors.New("the endpoint must be an http or https URL, with no placeholder but {{ .NodeIP }}")
	}
	if c.pattern, err = regexp.Compile(spec.RegexMatch); err != nil {
		return c, fmt.Errorf("regexMatch: %w", err)
	}
	if c.WaitPeriod, err = rotation.Duration(spec.WaitPeriod, defaultWaitPeriod); err != nil {
		return c, fmt.Errorf("waitPeriod: %w", err)
	}
	c.tls, err = loadTLS(spec.TLS)
	return c, err
}

func loadTLS(names v1.TLSConfig) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if names.RootCA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(os.Getenv(names.RootCA))) {
			return nil, errors.New("tls.rootCA must name a variable of Mooring's that holds a PEM certificate")
		}
	}
	if names.Certificate != "" || names.Key != "" {
		pair, err := tls.X509KeyPair([]byte(os.Getenv(names.Certificate)), []byte(os.Getenv(names.Key)))
		if err != nil {
			return nil, errors.New("tls.crt and tls.key must name variables of Mooring's that hold a PEM certificate and its key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// NeedsIP reports whether the endpoint has the placeholder.
func (c Check) NeedsIP() bool { return nodeIP.MatchString(c.endpoint) }

// Run makes the request once.
func (c Check) Run(ctx context.Context, ip netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	host := ip.String()
	if ip.Is6() {
		host = "[" + host + "]"
	}
	request, err := http.NewRequestWithContext(ctx, c.method, nodeIP.ReplaceAllLiteralString(c.endpoint, host), nil)
	if err != nil {
		return errors.New("the endpoint is no URL with this node's IP in it")
	}
	if problem := c.send(request); problem != "" {
		return fmt.Errorf("%s %s://%s%s: %s", c.method, request.URL.Scheme, request.URL.Host, request.URL.Path, problem)
	}
	return nil
}

func (c Check) send(request *http.Request) (problem string) {
	client := http.Client{
		Transport:     &http.Transport{TLSClientConfig: c.tls, DisableKeepAlives: true, MaxResponseHeaderBytes: maxBody},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return classify(err)
	}
	defer response.Body.Close()
	if !slices.Contains(c.codes, int32(response.StatusCode)) {
		return fmt.Sprintf("status %d is not among %v", response.StatusCode, c.codes)
	}
	if c.pattern.String() == "" {
		return ""
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	switch {
	case c.pattern.Match(body):
		return ""
	case err != nil:
		return classify(err)
	default:
		return "the body does not match regexMatch"
	}
}

// classify describes an error in fixed words, because the errors of net/http can quote the server's reply.
func classify(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the server's certificate is not trusted for this host"
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the host cannot be resolved"
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer within " + timeout.String()
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection refused"
	default:
		return "the connection, the TLS handshake or the reply failed"
	}
}

// NodeIP returns one of the instance's own IPs. The Node only chooses the family, by its first InternalIP.
func NodeIP(node *corev1.Node, instance cloud.Instance) netip.Addr {
	i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	if i >= 0 && strings.Contains(node.Status.Addresses[i].Address, ":") {
		return cmp.Or(instance.IPv6, instance.PrivateIP)
	}
	return cmp.Or(instance.PrivateIP, instance.IPv6)
}
