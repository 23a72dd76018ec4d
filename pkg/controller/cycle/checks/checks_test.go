package checks

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
)

func TestChecks(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/ready", http.StatusFound)
		case "/endless":
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, strings.Repeat("secret", 1000))
			}
		case "/garbage":
			connection, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(connection, "secret\r\n\r\n")
			_ = connection.Close()
		default:
			_, _ = io.WriteString(w, "Ready")
		}
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	certificate, key, err := cert.GenerateSelfSignedCertKey("client", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("CA", strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), "\n", "\r\n"))
	t.Setenv("CRT", string(certificate))
	t.Setenv("KEY", string(key))
	t.Setenv("PASSWORD", "secret")

	full, base := v1.TLSConfig{RootCA: "CA", Certificate: "CRT", Key: "KEY"}, strings.Replace(server.URL, "127.0.0.1", "{{ .NodeIP }}", 1)
	for _, c := range []struct {
		path string
		tls  v1.TLSConfig
		want string
	}{
		{"/ready", full, "<nil>"},
		{"/moved?token=secret", full, "status 302"},
		{"/endless", full, "does not match"},
		{"/garbage", full, "the reply failed"},
		{"/ready", v1.TLSConfig{RootCA: "CA"}, "TLS handshake"},
		{"/ready", v1.TLSConfig{RootCA: "CRT"}, "not trusted"},
		{"/ready", v1.TLSConfig{Certificate: "CRT", Key: "PASSWORD"}, "tls.crt and tls.key"},
	} {
		set, err := Compile(v1.Settings{HealthChecks: []v1.HealthCheck{{Endpoint: base + c.path, RegexMatch: "Ready", TLS: c.tls}}})
		if err == nil {
			err = set.Health[0].Run(t.Context(), netip.MustParseAddr("127.0.0.1"))
		}
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(got, "secret") {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestChecksGoToTheIPThatTheCloudReports(t *testing.T) {
	instance := cloud.Instance{PrivateIP: netip.MustParseAddr("10.0.0.1"), IPv6: netip.MustParseAddr("2001:db8::1")}
	for claimed, want := range map[string]netip.Addr{"10.0.0.1": instance.PrivateIP, "10.9.9.9": instance.PrivateIP, "example.com": instance.PrivateIP, "2001:db8::9": instance.IPv6} {
		node := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: claimed}}}}
		if got := NodeIP(node, instance); got != want {
			t.Errorf("%s gives %s", claimed, got)
		}
	}
}
