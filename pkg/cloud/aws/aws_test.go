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

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"k8s.io/apimachinery/pkg/util/wait"

	"mooring.dev/mooring/pkg/cloud"
)

func TestCredentialsAreAskedForAgainAfterALostAnswer(t *testing.T) {
	for name, source := range map[string]struct {
		urlVariable, answer string
		env                 map[string]string
	}{
		"a role for the service account": {
			urlVariable: "AWS_ENDPOINT_URL_STS",
			env:         map[string]string{"AWS_WEB_IDENTITY_TOKEN_FILE": tokenFile(t), "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/mooring"},
			answer:      assumedRole,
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

			cfg, err := loadConfig(t.Context(), "eu-west-1", "", 500*time.Millisecond)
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

func TestRoute53ByWebIdentityNeedsNoRegion(t *testing.T) {
	for partition, region := range map[string]string{"aws": "us-east-1", "aws-cn": "cn-northwest-1", "aws-us-gov": "us-gov-west-1"} {
		signed := make(chan string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.PostFormValue("Action") == "AssumeRoleWithWebIdentity" {
				fmt.Fprint(w, assumedRole)
				return
			}
			signed <- r.Header.Get("Authorization")
			fmt.Fprint(w, `<GetHostedZoneResponse><HostedZone><Id>Z1</Id><Name>example.com.</Name></HostedZone></GetHostedZoneResponse>`)
		}))
		t.Cleanup(server.Close)
		isolate(t)
		// The client that fetches credentials heeds only its own variable.
		t.Setenv("AWS_ENDPOINT_URL_STS", server.URL)
		t.Setenv("AWS_ENDPOINT_URL_ROUTE_53", server.URL)
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", tokenFile(t))
		t.Setenv("AWS_ROLE_ARN", "arn:"+partition+":iam::123456789012:role/mooring")
		zones, err := NewDNS(t.Context(), "", cloud.NewCaller(cloud.Limit{}, nil))
		if err == nil {
			_, err = zones.Zone(t.Context(), "Z1")
		}
		if err != nil {
			t.Fatalf("%s: %v", partition, err)
		}
		if signature := <-signed; !strings.Contains(signature, "/"+region+"/") {
			t.Errorf("%s: signed as %s", partition, signature)
		}
	}
}

const assumedRole = `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
	<AccessKeyId>key</AccessKeyId><SecretAccessKey>secret</SecretAccessKey><Expiration>2100-01-01T00:00:00Z</Expiration>
	</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`

func tokenFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte("token"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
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

// keptBody answers every request, and keeps its body as the writing goroutine of net/http does.
type keptBody struct{ body io.Reader }

func (k *keptBody) RoundTrip(r *http.Request) (*http.Response, error) {
	k.body = r.Body
	_, err := io.CopyN(io.Discard, r.Body, r.ContentLength)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("<DescribeAddressesResponse/>"))}, err
}

func TestARequestsBodyEndsCleanlyAfterTheReplyHasBegun(t *testing.T) {
	isolate(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	transport, caller := &keptBody{}, cloud.NewCaller(cloud.Limit{}, nil)
	caller.Transport = transport
	s, err := newRegionalSession(t.Context(), "eu-west-1", caller)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := ec2.NewFromConfig(s.config).DescribeAddresses(t.Context(), &ec2.DescribeAddressesInput{}); err != nil {
		t.Fatal(err)
	}
	if _, err := io.Copy(io.Discard, transport.body); err != nil {
		t.Errorf("net/http would close the connection under the reply: %v", err)
	}
}
