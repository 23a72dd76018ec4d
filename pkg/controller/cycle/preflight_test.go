package cycle_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/simulator"
)

const terminating = "autoscaling:EC2_INSTANCE_TERMINATING"

func TestRefusedBeforeAnyChange(t *testing.T) {
	for want, prepare := range map[string]func(fixture){
		"the termination hooks of group sip (save-logs) would not run": func(f fixture) {
			f.Cloud.EditGroup("sip", func(g *simulator.Group) {
				g.Hooks = map[string]string{"save-logs": terminating, "warm-up": "autoscaling:EC2_INSTANCE_LAUNCHING"}
			})
		},
		"of node sip-2 has termination protection": func(f fixture) { f.Cloud.Protect(f.InstanceOf("sip-2").ID, true) },
		"of node sip-2 has stop protection":        func(f fixture) { f.Cloud.ProtectFromStop(f.InstanceOf("sip-2").ID) },
		"is managed by eks.amazonaws.com": func(f fixture) {
			f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.Operator = "eks.amazonaws.com" })
		},
	} {
		run(t, 2, nil, func(_ *testing.T, f fixture) {
			prepare(f)
			f.CreateRequest("r", "sip")
			f.awaitRequest("r", v1.PhaseFailed, want)
			f.wantCalls(detachFromGroup, 0)
			f.wantClean("sip-1", "sip-2")
		})
	}
}

func TestHooksThatMayBeSkipped(t *testing.T) {
	run(t, 1, nil, func(_ *testing.T, f fixture) {
		f.Cloud.EditGroup("sip", func(g *simulator.Group) {
			g.NodegroupStatus, g.Hooks = "ACTIVE", map[string]string{"Terminate-LC-Hook": terminating}
		})
		f.CreateRequest("managed", "sip")
		f.awaitRequest("managed", v1.PhaseSuccessful, "")
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.Hooks = map[string]string{"save-logs": terminating} })
		f.CreateRequest("skips", "sip", func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.SkipLifecycleHooks = true })
		f.awaitRequest("skips", v1.PhaseSuccessful, "")
	})
}

func TestRequestWaitsWhileTheCloudCannotTell(t *testing.T) {
	for action, phase := range map[string]v1.Phase{
		"autoscaling:DescribeLifecycleHooks": v1.PhasePending, "ec2:DescribeInstanceAttribute": v1.PhasePending, "autoscaling:DescribeInstanceRefreshes": v1.PhaseInitialised,
	} {
		run(t, 1, nil, func(_ *testing.T, f fixture) {
			lift := f.Cloud.Inject(simulator.Fault{Action: action, Effect: simulator.Deny})
			f.CreateRequest("r", "sip")
			f.awaitRequest("r", phase, action)
			f.wantCalls(detachFromGroup, 0)
			lift()
			f.awaitRequest("r", v1.PhaseSuccessful, "")
		})
	}
}

func TestOneNodeAtATimeAndNoneDuringARefresh(t *testing.T) {
	run(t, 2, nil, func(_ *testing.T, f fixture) {
		f.CreateRequest("r", "sip", func(spec *v1.CycleNodeRequestSpec) { spec.CycleSettings.Concurrency = 0 })
		f.awaitRequest("r", v1.PhaseScalingUp, "")
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.Refresh = "InProgress" })
		time.Sleep(5 * time.Minute)
		f.awaitRequest("r", v1.PhaseInitialised, "an instance refresh of group sip is running")
		f.wantCalls(detachFromGroup, 1)
		f.Cloud.EditGroup("sip", func(g *simulator.Group) { g.Refresh = "Cancelled" })
		f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 2")
	})
}

func TestRequestNamesASelectedNodeOutsideItsGroup(t *testing.T) {
	run(t, 1, nil, func(_ *testing.T, f fixture) {
		f.JoinPool("leftover")
		f.CreateRequest("r", "sip", func(spec *v1.CycleNodeRequestSpec) {
			spec.Selector = metav1.LabelSelector{MatchLabels: map[string]string{"role": "sip"}}
		})
		f.awaitRequest("r", v1.PhaseSuccessful, "nodes replaced: 1; not replaced, because they are in no Auto Scaling group: leftover")
	})
}
