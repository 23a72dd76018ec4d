package e2e

import (
	"crypto/x509"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"mooring.dev/mooring/test/internal/harness"
)

// It builds only this machine's architecture, unless IMAGE_ARCHS says otherwise: each one compiles every dependency.
func TestTheImageIsPushedAndItsProgramRuns(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/mooring"
	push := func(settings ...string) string {
		command := exec.CommandContext(t.Context(), "make", append([]string{"-C", "../..", "image", "IMAGE=" + repository, "VERSION=v1.2.3"}, settings...)...)
		command.Env = append([]string{"IMAGE_ARCHS=" + runtime.GOARCH}, append(os.Environ(), "DOCKER_CONFIG="+t.TempDir())...)
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return regexp.MustCompile(`Pushed (\S+)`).FindStringSubmatch(string(output))[1]
	}
	pushed := push()
	if again := push(); again != pushed {
		t.Errorf("the same source gave %s and %s", pushed, again)
	}

	reference, err := name.ParseReference(pushed)
	harness.Must(t, err)
	image, err := remote.Image(reference, remote.WithContext(t.Context()), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	harness.Must(t, err)
	config, err := image.ConfigFile()
	harness.Must(t, err)
	root := unpack(t, image)
	for program, want := range map[string]string{config.Config.Entrypoint[0] + " --version": "mooring v1.2.3", "/bin/observer --help": "as cyclops-observer"} {
		output, err := exec.CommandContext(t.Context(), "/bin/sh", "-c", root+program).CombinedOutput()
		harness.Must(t, err)
		mustContain(t, string(output), want)
	}
	roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
	if err != nil || !x509.NewCertPool().AppendCertsFromPEM(roots) || config.Config.User != "65532:65532" {
		t.Errorf("the image has no certificate authority (%v), or runs as %q", err, config.Config.User)
	}
}

func unpack(t *testing.T, image v1.Image) (root string) {
	root = t.TempDir()
	files := mutate.Extract(image)
	defer files.Close()
	command := exec.CommandContext(t.Context(), "tar", "--extract", "--directory", root)
	command.Stdin = files
	harness.Must(t, command.Run())
	return root
}
