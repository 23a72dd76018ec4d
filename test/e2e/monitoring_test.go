//go:build conda

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"sigs.k8s.io/yaml"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// monitoringQueries returns the expression of each alert and each panel, by its name.
func monitoringQueries(t *testing.T) map[string]string {
	var files struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	for _, name := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile("../../deploy/monitoring/" + name)
		harness.Must(t, err)
		harness.Must(t, yaml.Unmarshal(text, &files))
	}
	queries := map[string]string{}
	for _, rule := range files.Groups[0].Rules {
		// So that the test need not wait for minutes of dark time.
		queries[rule.Alert] = strings.ReplaceAll(rule.Expr, "[3m]", "[12s]")
	}
	// These need a running gateway. Its own tests read their series.
	for _, alert := range []string{"ConfigRefused", "DestinationUnreachable", "LogLinesDropped", "ReplicaLost"} {
		delete(queries, "MooringGateway"+alert)
	}
	for _, panel := range files.Panels {
		for i, target := range panel.Targets {
			queries[fmt.Sprint(panel.Title, i)] = target.Expr
		}
	}
	return queries
}

func startPrometheus(t *testing.T, target string) (url string) {
	bin, err := sandbox.Install(t.Context(), "prometheus-2.34.0", "prometheus=2.34.0")
	harness.Must(t, err)
	address, err := sandbox.FreeAddress()
	harness.Must(t, err)
	dir := t.TempDir()
	config := writeFile(t, filepath.Join(dir, "config.yaml"), fmt.Sprintf("scrape_configs: [{job_name: mooring, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target))
	server, err := sandbox.StartProcess(filepath.Join(bin, "prometheus"),
		[]string{"--config.file=" + config, "--web.listen-address=" + address, "--storage.tsdb.path=" + dir}, nil, filepath.Join(dir, "log"))
	harness.Must(t, err)
	t.Cleanup(server.Kill)
	return "http://" + address
}

func TestEveryAlertAndPanelFindsItsSeries(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	f.Zone()
	f.Fleet(sandbox.Fleet{})
	f.Group("sip", 3)
	f.Reserve(2)
	f.Pool()
	f.Range("pods", "perNodeHostBits: 8", "ipv4: 10.0.0.0/23")
	f.Service("web", harness.Named("www.example.com,example.org"), "192.0.2.1")
	f.NodeGroup("sip", reportOnly)
	f.Request("r", "absent")
	kubectl(f, "annotate", "node", "sip-1", "mooring.dev/outside-group=sip")
	f.Cloud.Inject(simulator.Fault{Action: "ec2:DescribeLaunchTemplateVersions", Effect: simulator.Deny})
	f.Cloud.Inject(simulator.Fault{Action: f.Actions().Attach, Effect: simulator.Throttle, Skip: 1})
	replica := f.Start("--controllers=*", "--label-dir="+t.TempDir(), "--drift-check-interval=300ms")
	f.NamedPool("empty", "nodeSelector: {matchLabels: {role: none}}", "addressSelector: {matchTags: {pool: none}}")
	f.Must(f.GrantPods(t.Context(), "default"))
	f.NamedPool("gateway", "nodeSelector: {matchLabels: {role: none}}", "addressSelector: {matchTags: {pool: none}}",
		"pods: {namespace: default, selector: {matchLabels: {mooring.dev/gateway: bank}}, binding: AddressFollowsPod}")
	for pool, spec := range map[string]string{"held": "releaseHold: 1h", "released": "releaseHold: 0s"} {
		ip := f.ReserveAs(simulator.Address{Tags: map[string]string{"pool": pool}})
		f.Cloud.Bind(harness.IP(ip), f.JoinAs(sandbox.NodeSpec{Name: pool, Labels: map[string]string{"role": pool}}).ID, 0)
		f.NamedPool(pool, spec, "nodeSelector: {matchLabels: {role: "+pool+"}}", "addressSelector: {matchTags: {pool: "+pool+"}}")
		f.AwaitLabel(pool, "mooring.dev/address", ip)
		f.Label(pool, "role", "")
	}
	lost := f.ReserveAs(simulator.Address{Tags: map[string]string{"pool": "lost"}})
	f.Cloud.Bind(harness.IP(lost), f.JoinAs(sandbox.NodeSpec{Name: "lost", Labels: map[string]string{"role": "lost"}}).ID, 0)
	f.NamedPool("lost", "nodeSelector: {matchLabels: {role: lost}}", "addressSelector: {matchTags: {pool: lost}}")
	f.AwaitPool("lost", func(s v1alpha1.AddressPoolStatus) bool { return s.Serving == 1 })
	f.Cloud.Unbind(harness.IP(lost))
	client, err := api.NewClient(api.Config{Address: startPrometheus(t, replica.Address)})
	f.Must(err)
	await := func(name, query string, found bool) {
		f.Eventually(func() error {
			result, _, err := prometheus.NewAPI(client).Query(t.Context(), query, time.Time{})
			if samples, _ := result.(model.Vector); err == nil && (len(samples) > 0) != found {
				err = fmt.Errorf("%s gives %q", name, result)
			}
			return err
		})
	}

	const noLeader = "MooringNoLeader"
	queries := monitoringQueries(t)
	for name, query := range queries {
		await(name, query, name != noLeader)
	}
	replica.Kill()
	await(noLeader, queries[noLeader], true)
}
