package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const (
	slash24s = "perNodeHostBits: 8"
	forSIP   = "nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: role, operator: In, values: [sip]}]}]}"
)

// podCIDRFixture runs podcidr alone, with no cloud to talk to.
func podCIDRFixture(t *testing.T) *fixture {
	t.Parallel()
	f := harness.New(t, simulator.AWS)
	f.Env = append(f.Env, "MOORING_CONTROLLERS=podcidr", "AWS_REGION=", "AWS_ACCESS_KEY_ID=")
	return f
}

func joinWith(f *fixture, name string, cidrs ...string) {
	f.TB.Helper()
	f.Must(f.Register(f.TB.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDR: cidrs[0], PodCIDRs: cidrs}}))
}

func TestWaitingNodeIsServedWhenARangeAppearsOrABlockIsFreed(t *testing.T) {
	f := podCIDRFixture(t)
	f.Join("a")
	replica := f.Start()
	f.Until("the node waits", func() bool { return f.Metric(replica, "mooring_podcidr_waiting_nodes") == 1 })
	f.Range("one", slash24s, "ipv4: 10.0.0.0/24", forSIP)
	f.AwaitPodCIDRs("a", "10.0.0.0/24")

	f.Join("b")
	f.AwaitEvent("b", "Warning", "RangesFull", "full: one")
	f.AwaitRange("one", "1/1 Full")
	mustContain(t, plugin(f, true, "status"), "one 10.0.0.0/24 - 8 1 1/1 Full", "NO-POD-CIDR REASON MESSAGE", "b RangesFull")
	mustContain(t, plugin(f, true, "why", "a"), "pod CIDR 10.0.0.0/24, from ClusterCIDR one")
	mustContain(t, plugin(f, true, "why", "b"), "has no pod CIDR: every ClusterCIDR that selects the node is full")
	if events := f.Events("a"); len(events) != 0 {
		t.Errorf("with no range at all, the node got %q", events)
	}
	f.Label("b", "role", "web")
	f.AwaitEvent("b", "Warning", "NoMatchingRange", "no ClusterCIDR selects")
	f.Label("b", "role", "sip")
	f.DeleteNode("a")
	f.AwaitPodCIDRs("b", "10.0.0.0/24")
}

func TestPodCIDRIsAllThatChangesOnANode(t *testing.T) {
	f := podCIDRFixture(t)
	f.Join("a")
	node, err := f.Kube.CoreV1().Nodes().Apply(t.Context(), corev1apply.Node("a").WithLabels(map[string]string{"applied": "yes"}), metav1.ApplyOptions{FieldManager: "applier"})
	f.Must(err)
	node.Status.Images = []corev1.ContainerImage{{Names: []string{"example.com/sip:1"}, SizeBytes: 1}}
	before, err := f.Kube.CoreV1().Nodes().UpdateStatus(t.Context(), node, metav1.UpdateOptions{FieldManager: "kubelet"})
	f.Must(err)
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/16")
	f.Start()
	f.AwaitPodCIDRs("a", "10.0.0.0/24")

	after := f.Node("a")
	after.ResourceVersion, after.Spec.PodCIDR, after.Spec.PodCIDRs = before.ResourceVersion, "", nil
	after.ManagedFields = slices.DeleteFunc(after.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "mooring" })
	if !equality.Semantic.DeepEqual(before, after) {
		t.Errorf("more has changed: %s", diff.Diff(before, after))
	}
}

func TestNewBlocksAvoidOtherSizesAndServiceRanges(t *testing.T) {
	f := podCIDRFixture(t)
	joinWith(f, "small-1", "10.95.252.0/27")
	joinWith(f, "small-2", "10.95.253.32/27")
	// The control plane's own Service range is 10.96.0.0/16.
	f.Range("wide", slash24s, "ipv4: 10.64.0.0/10")
	ranges := "10.95.254.128/25"
	if _, err := f.Kube.NetworkingV1().ServiceCIDRs().List(t.Context(), metav1.ListOptions{}); err != nil {
		// Before 1.33, it has to be told.
		ranges += ",10.96.0.0/16"
	}
	f.Start("--service-cluster-ip-range=" + ranges)
	f.Join("a")
	f.AwaitPodCIDRs("a", "10.95.255.0/24")
	f.Join("b")
	f.AwaitPodCIDRs("b", "10.97.0.0/24")
}

func TestBlocksOutsideEveryRangeAreKeptAndWarnedOf(t *testing.T) {
	f := podCIDRFixture(t)
	joinWith(f, "outside", "192.168.0.0/24")
	joinWith(f, "other-family", "2001:db8::/64")
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/16")
	f.Join("a")
	f.Start()
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
	f.AwaitEvent("outside", "Warning", "PodCIDROutsideRanges", "192.168.0.0/24")
	f.AwaitEvent("other-family", "Warning", "PodCIDROutsideRanges", "2001:db8::/64")

	f.Range("later", slash24s, "ipv4: 192.168.0.0/23", forSIP)
	f.AwaitRange("later", "1/2 Ready")
	f.Join("b")
	f.AwaitPodCIDRs("b", "192.168.1.0/24")
	joinWith(f, "clash", "10.0.0.128/25")
	f.AwaitEvent("clash", "Warning", "PodCIDROverlap", "10.0.0.128/25")
	mustContain(t, plugin(f, true, "why", "a"), "overlaps the pod CIDR of node clash", "replace all but one")
}

func TestUsageAndBlocksSurviveARestartAndChangedLabels(t *testing.T) {
	f := podCIDRFixture(t)
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/22", forSIP)
	f.Join("a")
	for range 2 {
		replica := f.StartAlone()
		f.AwaitPodCIDRs("a", "10.0.0.0/24")
		f.Until("a quarter is used", func() bool { return f.Metric(replica, "mooring_podcidr_usage_ratio", `range="pods"`) == 0.25 })
		replica.Kill()
		f.Label("a", "role", "changed")
	}
	f.StartAlone()
	f.Join("b", "c", "d")
	f.AwaitAllPodCIDRs()
	f.Join("e")
	f.AwaitEvent("e", "Warning", "RangesFull", "")
	f.DeleteNode("a")
	f.AwaitPodCIDRs("e", "10.0.0.0/24")
}

func TestNodeHeldByAFinalizerKeepsItsBlock(t *testing.T) {
	f := podCIDRFixture(t)
	f.Range("one", slash24s, "ipv4: 10.0.0.0/24")
	f.Join("a")
	f.Start()
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
	f.Edit("a", func(node *corev1.Node) { node.Finalizers = []string{"example.com/hold"} })
	f.DeleteNode("a")
	f.Join("b")
	f.AwaitEvent("b", "Warning", "RangesFull", "")
	f.Edit("a", func(node *corev1.Node) { node.Finalizers = nil })
	f.AwaitPodCIDRs("b", "10.0.0.0/24")
}

func TestRangeDeletedInUseGoesWithItsLastNodeAcrossARestart(t *testing.T) {
	f := podCIDRFixture(t)
	f.Range("old", slash24s, "ipv4: 10.0.0.0/22")
	f.Range("new", slash24s, "ipv4: 10.1.0.0/16")
	f.Join("a")
	replica := f.StartAlone()
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
	f.DeleteRange("old")
	f.AwaitRange("old", "1/4 Deleting")
	replica.Kill()
	f.Join("b")
	f.StartAlone()
	f.AwaitPodCIDRs("b", "10.1.0.0/24")
	f.AwaitRange("new", "1/256 Ready")
	f.AwaitRange("old", "1/4 Deleting")
	f.DeleteNode("a")
	f.AwaitRange("old", "gone")
}

func TestExhaustedIPv6TakesNoIPv4AndFallsThrough(t *testing.T) {
	f := podCIDRFixture(t)
	f.Range("dual", slash24s, "ipv4: 10.0.0.0/16", "ipv6: '2001:DB8::/120'", forSIP)
	f.Start()
	f.Join("a")
	f.AwaitPodCIDRs("a", "10.0.0.0/24", "2001:db8::/120")
	f.Join("b")
	f.AwaitEvent("b", "Warning", "RangesFull", "dual")
	f.Range("v4", slash24s, "ipv4: 10.0.0.0/16")
	f.AwaitPodCIDRs("b", "10.0.1.0/24")
	f.Range("huge", "perNodeHostBits: 64", "ipv6: '2001:db8::/32'", forSIP)
	f.AwaitRange("huge", "1/4294967296 Ready")
	f.Join("c")
	f.AwaitPodCIDRs("c", "2001:db8:0:1::/64")
}

func TestBadRangesAreRefusedOrWarnedOf(t *testing.T) {
	f := podCIDRFixture(t)
	for want, spec := range map[string][]string{
		"give ipv4, ipv6 or both": {slash24s}, "must be an IPv4 CIDR": {slash24s, "ipv4: '2001:db8::/64'"}, "must be an IPv6 CIDR": {slash24s, "ipv6: 10.0.0.0/8"},
		"no spaces": {slash24s, "ipv4: 10.0.0.0"}, "does not fit in ipv4": {"perNodeHostBits: 24", "ipv4: 10.0.0.0/16"},
		"does not fit in ipv6": {slash24s, "ipv4: 10.0.0.0/16", "ipv6: '2001:db8::/121'"}, "greater than or equal to 4": {"perNodeHostBits: 3", "ipv4: 10.0.0.0/16"},
	} {
		mustContain(t, fmt.Sprint(f.Apply(t.Context(), harness.RangeYAML("bad", spec...))), want)
	}
	selector := strings.Replace(forSIP, "role", "my_site.example/role", 1)
	f.Range("unmatchable", slash24s, "ipv4: 10.0.0.0/16", selector)
	mustContain(t, fmt.Sprint(f.Apply(t.Context(), harness.RangeYAML("unmatchable", slash24s, "ipv4: 10.1.0.0/16", selector))), "cannot be changed")
	f.Start()
	f.AwaitEvent("unmatchable", "Warning", "InvalidSpec", `can match no node: matchExpressions[0].key: Invalid value: "my_site.example/role"`)

	f.Join("a")
	mustContain(t, plugin(f, true, "why", "a"), "no ClusterCIDR selects", "ClusterCIDR unmatchable: ")
	f.Range("one", slash24s, "ipv4: 10.1.0.0/24")
	f.AwaitPodCIDRs("a", "10.1.0.0/24")
	f.Join("b")
	f.AwaitRange("one", "1/1 Full")
	if why := plugin(f, true, "why", "b"); !strings.Contains(why, "is full") || strings.Contains(why, "unmatchable") {
		t.Errorf("a full range is the whole cause, but: %s", why)
	}
}

// A CRD with no status and no validation, and nothing of the other controllers or of ServiceCIDRs.
func TestAsNodeIPAMControllerUnderItsOwnCRD(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context(), onlyFor(t, "podcidr")...))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	f.ThroughProxy().Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/servicecidrs") {
			forward = http.NotFoundHandler()
		}
		forward.ServeHTTP(w, r)
	})
	f.Grant("testdata/clustercidr-without-status.yaml")
	f.Grant("../../deploy/compat/node-ipam-controller.yaml")
	f.Range("invalid", slash24s, "ipv4: nonsense")
	f.Range("pods", slash24s, "ipv4: 10.0.0.0/16")
	f.Join("a")
	f.AwaitReady(f.Spawn([]string{"as", "node-ipam-controller", "--enable-leader-election=true"}, "IPAM_LEADER_ELECT_ID=from-ipam"))
	f.AwaitPodCIDRs("a", "10.0.0.0/24")
	f.AwaitEvent("invalid", "Warning", "InvalidSpec", "nonsense")
	lease, err := f.Kube.CoordinationV1().Leases("mooring-system").Get(t.Context(), "node-ipam-controller", metav1.GetOptions{})
	f.Must(err)
	mustContain(t, *lease.Spec.HolderIdentity, "from-ipam")
	mustContain(t, plugin(f, true, "status"), "pods 10.0.0.0/16 - 8 1 - -")
	f.DeleteRange("pods")
	f.DeleteNode("a")
	f.AwaitRange("pods", "gone")
	if calls := f.Cloud.Calls(); len(calls) != 0 {
		t.Errorf("the cloud was called: %+v", calls)
	}
}
