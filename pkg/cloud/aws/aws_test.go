package aws

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestCredentialsAreAskedForAgainAfterALostAnswer(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte("token"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, source := range map[string]struct {
		urlVariable, answer string
		env                 map[string]string
	}{
		"a role for the service account": {
			urlVariable: "AWS_ENDPOINT_URL_STS",
			env:         map[string]string{"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/mooring"},
			answer: `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
				<AccessKeyId>key</AccessKeyId><SecretAccessKey>secret</SecretAccessKey><Expiration>2100-01-01T00:00:00Z</Expiration>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
		},
		"pod identity": {urlVariable: "AWS_CONTAINER_CREDENTIALS_FULL_URI", answer: `{"AccessKeyId": "key", "SecretAccessKey": "secret"}`},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				if requests.Add(1) == 1 {
					<-t.Context().Done()
				}
				fmt.Fprint(w, source.answer)
			}))
			t.Cleanup(server.Close)
			isolate(t)
			t.Setenv(source.urlVariable, server.URL)
			for variable, value := range source.env {
				t.Setenv(variable, value)
			}

			cfg, err := loadConfig(t.Context(), "eu-west-1", 500*time.Millisecond)
			if err != nil {
				t.Fatal(err)
			}
			var last error
			if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, 20*time.Second, true, func(ctx context.Context) (bool, error) {
				_, last = cfg.Credentials.Retrieve(ctx)
				return last == nil, nil
			}) != nil || requests.Load() < 2 {
				t.Errorf("after %d requests: %v", requests.Load(), last)
			}
		})
	}
}

// isolate hides the machine's own AWS settings.
func isolate(t *testing.T) {
	for _, pair := range os.Environ() {
		if variable, _, _ := strings.Cut(pair, "="); strings.HasPrefix(variable, "AWS_") {
			t.Setenv(variable, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
}
