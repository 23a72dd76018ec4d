package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

// labelFixture runs label alone, on a folder of its own.
type labelFixture struct {
	*fixture
	t   *testing.T
	dir string
}

func newLabelFixture(t *testing.T) labelFixture {
	t.Parallel()
	f := labelFixture{harness.New(t, simulator.AWS), t, filepath.Join(t.TempDir(), "rules")}
	f.Must(os.Mkdir(f.dir, 0o750))
	f.Env = append(f.Env, "MOORING_CONTROLLERS=label", "MOORING_LABEL_DIR="+f.dir, "AWS_REGION=")
	return f
}

func (f labelFixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f labelFixture) rule(name, text string) { writeFile(f.t, f.path(name), text) }

// caughtUp returns once Mooring has dealt with all that came before a new node with role=sip, which rule x must match.
func (f labelFixture) caughtUp(name string) {
	f.Join(name)
	f.AwaitLabel(name, "x", "true")
}

func TestRulesReloadLive(t *testing.T) {
	f := newLabelFixture(t)
	f.Join("a")
	replica := f.Start()
	f.AwaitLog(replica, "Loaded the rules")

	f.rule("node-role.kubernetes.io/sip", "role=sip")
	f.AwaitLabel("a", "node-role.kubernetes.io/sip", "true")
	f.Join("new")
	f.AwaitLabel("new", "node-role.kubernetes.io/sip", "true")

	f.Must(os.Rename(f.path("node-role.kubernetes.io/sip"), f.path("x")))
	f.AwaitLabel("a", "x", "true")
	f.AwaitLabel("a", "node-role.kubernetes.io/sip", "")

	// An editor's save moves the file away first. No label flaps, and no backup is a rule.
	version := f.Node("a").ResourceVersion
	f.Must(os.Rename(f.path("x"), f.path("x~")))
	f.rule(".x.swp", "role")
	f.rule("x.tmp", "kubernetes.io/hostname=a")
	f.Must(os.Rename(f.path("x.tmp"), f.path("x")))
	f.AwaitLabel("new", "x", "")
	if node := f.Node("a"); node.ResourceVersion != version {
		t.Errorf("the node was written to, and has %v", node.Labels)
	}

	f.rule("x", "role")
	f.AwaitLabel("new", "x", "true")
	f.Label("a", "role", "")
	f.AwaitLabel("a", "x", "")
	if node := f.Node("a"); len(node.Labels) != 2 || len(node.Annotations) != 0 {
		t.Errorf("left on the node: %v, %v", node.Labels, node.Annotations)
	}
}

func TestConfigMapVolumeSwap(t *testing.T) {
	f := newLabelFixture(t)
	// As the kubelet does it: write a version, swap the link, add the visible links, and remove the old version.
	publish := func(version int, folder string) {
		f.rule(fmt.Sprintf("..%d/%s/sip", version, folder), "role=sip")
		f.rule(fmt.Sprintf("..%d/stays", version), "role")
		f.Must(os.Symlink(fmt.Sprint("..", version), f.path("..data_tmp")))
		f.Must(os.Rename(f.path("..data_tmp"), f.path("..data")))
		f.Must(os.Symlink("..data/"+folder, f.path(folder)))
		f.Must(os.RemoveAll(f.path(fmt.Sprint("..", version-1))))
	}
	publish(1, "v1.example")
	f.Join("a")
	replica := f.StartAlone()
	f.AwaitLabel("a", "v1.example/sip", "true")
	for _, version := range []int{2, 3} {
		publish(version, fmt.Sprintf("v%d.example", version))
		f.AwaitLabel("a", fmt.Sprintf("v%d.example/sip", version), "true")
	}
	if labels, writes := f.Node("a").Labels, f.Writes(replica); len(labels) != 5 || labels["stays"] != "true" || writes != 3 {
		t.Errorf("after %d writes the node has %v", writes, labels)
	}
}

func TestMissingAndVanishingFolder(t *testing.T) {
	f := newLabelFixture(t)
	missing := f.Spawn([]string{"--label-dir", f.path("nowhere")})
	if code := f.AwaitExit(missing); code == 0 {
		t.Error("a missing folder was accepted")
	}
	mustContain(t, missing.Log(), "--label-dir", f.path("nowhere"))

	f.rule("x", "role")
	replica := f.Start()
	f.caughtUp("a")
	f.Must(os.RemoveAll(f.dir))
	f.AwaitLog(replica, "stay in force")
	f.caughtUp("b")
	f.AwaitLabel("a", "x", "true")
	f.rule("y", "role")
	f.AwaitLabel("a", "y", "true")
}

func TestBadRuleIsReportedAndTheOthersCarryOn(t *testing.T) {
	f := newLabelFixture(t)
	f.rule("x", "role")
	f.rule("y", "role")
	replica := f.Start()
	f.caughtUp("a")
	f.rule("y", "# fine\nrole in sip")
	f.AwaitLog(replica, `file="y" line=2`)
	if got := f.Metric(replica, "mooring_label_rule_errors", `file="y"`, `line="2"`); got != 1 {
		t.Errorf("the metric is %v", got)
	}
	f.Label("a", "role", "")
	f.AwaitLabel("a", "x", "")
	f.AwaitLabel("a", "y", "true")
	mustContain(t, plugin(f.fixture, false, "labels", f.dir), `y:2: "role in sip" is not a label selector`, "Rules that work: 1")

	f.rule("y", "role")
	f.AwaitLabel("a", "y", "")
	if got := f.Metric(replica, "mooring_label_rule_errors"); got != 0 {
		t.Errorf("the metric is still %v", got)
	}
}

func TestFileThatKeepsChangingHoldsUpNoOther(t *testing.T) {
	f := newLabelFixture(t)
	f.rule("x", "role")
	f.Join("a")
	replica := f.Start()
	f.Until("the steady rule applies", func() bool {
		f.rule("restless", fmt.Sprint("# ", time.Now()))
		return f.Node("a").Labels["x"] == "true" && strings.Contains(replica.Log(), "it keeps changing")
	})
}

func TestClashKeepsThePersonsValueAndNeverFlaps(t *testing.T) {
	f := newLabelFixture(t)
	f.rule("x", "role\nkubernetes.io/hostname")
	f.Start()
	f.caughtUp("a")
	f.Label("a", "x", "false")
	f.AwaitEvent("a", "Warning", "LabelClash", `"false"`)
	f.Until("the label is disowned", func() bool { return len(f.Node("a").Annotations) == 0 })
	version := f.Node("a").ResourceVersion
	f.rule("x", "role")
	f.caughtUp("b")
	mustContain(t, plugin(f.fixture, true, "labels", f.dir), "a clash x=false")
	f.Must(os.Remove(f.path("x")))
	f.AwaitLabel("b", "x", "")
	if node := f.Node("a"); node.ResourceVersion != version || len(f.Events("a")) != 1 {
		t.Errorf("the node has %v, and the Events %q", node.Labels, f.Events("a"))
	}
}

func TestRestartWritesOnlyWhatChangedAndChainsTakeOnePatch(t *testing.T) {
	f := newLabelFixture(t)
	for name, text := range map[string]string{"x": "y", "y": "z", "z": "role"} {
		f.rule(name, text)
	}
	f.Join("a", "b", "c")
	mustContain(t, plugin(f.fixture, true, "labels", f.dir), "a add x=true a add y=true a add z=true b add")
	expectWrites := func(replica *harness.Replica, evaluations float64, want int) {
		f.Until("every node is evaluated", func() bool { return f.Metric(replica, "mooring_label_evaluations_total") >= evaluations })
		if got := f.Writes(replica); got != want {
			t.Errorf("%d writes, not %d", got, want)
		}
	}
	replica := f.StartAlone()
	expectWrites(replica, 6, 3)
	replica.Kill()

	f.Label("a", "role", "")
	mustContain(t, plugin(f.fixture, true, "labels", f.dir), "a remove x=true")
	replica = f.StartAlone()
	f.AwaitLabel("a", "x", "")
	expectWrites(replica, 4, 1)

	before := f.Metric(replica, "mooring_label_evaluations_total")
	f.Ready("b", true)
	f.Ready("c", false)
	f.caughtUp("d")
	expectWrites(replica, before+2, 2)
	if got := f.Metric(replica, "mooring_label_evaluations_total") - before; got != 2 {
		t.Errorf("a new node and two heartbeats took %v evaluations", got)
	}
}

// With the label controller's own RBAC and no CRD.
func TestAsK8sAutoLabellerTakesOverItsLabels(t *testing.T) {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context(), onlyFor(t, "label")...))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{}, 1), "mooring")
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "accelerators", "npu"), "\ufeffexample.com/other\r\n example.com/npu ")
	f.JoinAs(sandbox.NodeSpec{Name: "left", Labels: map[string]string{"example.com/npu": "true", "accelerators/npu": "true"}})
	f.JoinAs(sandbox.NodeSpec{Name: "by-hand", Labels: map[string]string{"accelerators/npu": "true"}})
	mustContain(t, plugin(f, true, "labels", dir, "--adopt"), "left adopt accelerators/npu=true")

	f.Start("as", "k8s-auto-labeller", "-label-dir", dir, "-metrics-address=")
	f.Until("the label is taken over", func() bool { return len(f.Node("left").Annotations) == 1 })
	f.Edit("left", func(node *corev1.Node) { delete(node.Labels, "example.com/npu") })
	f.AwaitLabel("left", "accelerators/npu", "")
	f.AwaitLabel("by-hand", "accelerators/npu", "true")
}
