package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestTheChartNamesABadGatewayEntry(t *testing.T) {
	t.Parallel()
	plane, values := harness.NewPlane(t), blocks(pages(t)["../../docs/gateway.md"], "yaml")[0]
	for _, c := range []struct{ old, bad, want string }{
		{"pool: payments\n", "pool: paymnets\n", `gateways.bank.pool is "paymnets"`},
		{"{matchLabels: {app: payouts}}", "{}", "/gateways/bank/from/0/selector"},
		{"{matchLabels: {app: payouts}}", "", "/gateways/bank/from/0/selector"},
		{"{matchLabels: {app: payouts}}", "{matchLabels: }", "/gateways/bank/from/0/selector"},
		{"host: checkip", "host: https://checkip", "/gateways/bank/to/0/host"},
		{"{matchLabels: {app: payouts}}", "{matchExpressions: [{key: app, operator: In}]}", "gateways.bank.from[0]: In"},
		{"sftp.bank.example", "10.1.2.3", "gateways.bank.to[1] is a private IP"},
		{"198.51.100.0/24", "169.254.0.0/16", "gateways.bank.to[2] is link-local"},
		{"listen: 2222", "listen: 3128", "gateways.bank.to[1]: listen"},
		{"198.51.100.0/24", "198.51.100.7/24", "gateways.bank.to[2].cidr"},
		{"{cidr:", "{host: a.example, cidr:", "gateways.bank.to[2] needs either"},
		{"    addressSelector:", "    taints: {untilAssigned: a/b}\n    addressSelector:", "must have no pods and no taints"},
	} {
		file := writeFile(t, filepath.Join(t.TempDir(), "values.yaml"), strings.Replace(values, c.old, c.bad, 1))
		if _, err := helm(t, plane, "template", "mooring", chart, "--values", file); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %q: %v", c.bad, err)
		}
	}
}

func TestStatusAndDoctorKnowAGateway(t *testing.T) {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	f.Must(f.GrantPods(t.Context(), "mooring-system"))
	f.Reserve(1)
	f.Join("a")
	f.Pool("pods: {namespace: mooring-system, selector: {matchLabels: {mooring.dev/gateway: bank}}, binding: AddressFollowsPod}")
	for name, labels := range map[string]map[string]string{"replica": {"mooring.dev/gateway": "bank"}, "intruder": nil} {
		_, err := f.Kube.CoreV1().Pods("mooring-system").Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "a", Image: "a"}}},
		}, metav1.CreateOptions{})
		f.Must(err)
	}
	replica := f.Start()
	f.AwaitLabel("a", "mooring.dev/pool", "sip")
	mustContain(t, plugin(f, true, "status"), "bank sip 0/1 http://mooring-gateway-bank.mooring-system:3128")
	mustContain(t, plugin(f, false, "doctor"), "FAIL Gateway bank: no replica serves", "pod mooring-system/intruder runs there")
	metrics, err := replica.Get(t.Context(), "/metrics")
	f.Must(err)
	mustContain(t, metrics, `mooring_gateway_serving_replicas{gateway="bank"} 0`)
}
