package step_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/controller/address/step"
	"mooring.dev/mooring/test/world"
)

// script plays the controller's part for address 1 of a world.
type script struct {
	*world.World
	t       *testing.T
	attempt step.Attempt
}

var (
	errLost   = errors.New("connection reset")
	ephemeral = world.IP(200)
)

func (s *script) record() *v1alpha1.PublicAddress { return s.Records[world.IP(1)] }

// order writes the plan's order for the address, as a worker would.
func (s *script) order() {
	s.t.Helper()
	orders := s.Plan().Orders
	i := slices.IndexFunc(orders, func(o *plan.Order) bool { return o.Address == world.IP(1) })
	if i < 0 {
		s.t.Fatal("the plan has no order")
	}
	s.Records[world.IP(1)] = orders[i].Apply(s.Now)
	s.record().UID = "stored"
	s.attempt = step.NewAttempt(s.record())
}

func (s *script) nodeNamed(name string) *corev1.Node {
	if i := slices.IndexFunc(s.Nodes, func(n *corev1.Node) bool { return n.Name == name }); i >= 0 {
		return s.Nodes[i]
	}
	return nil
}

// sync takes steps until one ends the sync, and compares them with want. The calls get these outcomes, and then succeed.
func (s *script) sync(want string, outcomes ...error) {
	s.t.Helper()
	pool := pool.CompileAll(s.Specs, s.LeavingTaints).Get("main")
	var trace []string
	for observed, over := (step.Observed{Settings: s.Settings, Now: s.Now, Pool: pool, Listing: s.Listing}), false; !over && len(trace) < 30; {
		status := s.record().Status
		observed.Target, observed.Former = s.nodeNamed(record.NodeName(status.Target)), s.nodeNamed(record.NodeName(status.Former))
		observed.Neighbours = slices.Collect(maps.Values(s.Records))
		next := step.NextStep(s.record(), s.attempt, observed)
		s.attempt, trace = next.Attempt, append(trace, describeStep(next))

		switch next.Action {
		case step.DescribeInstance:
			observed.Instance = new(s.Instances[next.Change.Instance.ID])
		case step.ReadLive:
			observed.Live = &plan.Live{Pool: pool, To: observed.Target}
		case step.Update:
			s.Records[world.IP(1)], over = next.Record.DeepCopy(), next.Err != nil
			s.record().UID = "stored"
		case step.Advance:
			s.Records[world.IP(1)], s.attempt, observed.Instance, observed.Live = next.Record, next.NextAttempt(next.Record), nil, nil
		case step.CallAttach, step.CallDetach, step.CallRestore:
			outcomes = append(outcomes, nil)
			s.attempt, observed.Instance, observed.Live = s.attempt.After(s.call(next, outcomes[0]), s.Now), nil, nil
			outcomes = outcomes[1:]
		case step.Done, step.Wait, step.Blocked, step.Retry:
			over = true
		}
	}
	if got := strings.Join(trace, "; "); got != want {
		s.t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func (s *script) call(next step.Step, outcome error) step.Call {
	if outcome == nil && next.Action == step.CallAttach {
		s.Bind(world.IP(1), string(next.Change.Instance.ID))
	} else if outcome == nil && next.Action == step.CallDetach {
		s.Bind(world.IP(1), "")
	}
	return step.Call{Change: next.Change, Binding: s.Listing.Addresses[world.IP(1)].Binding, Err: outcome}
}

func describeStep(next step.Step) string {
	text := strings.TrimSpace(string(next.Action) + " " + string(next.Change.Instance.ID))
	if next.Action == step.Advance {
		status := next.Record.Status
		text = strings.Join(strings.Fields(fmt.Sprintf("%s %s (%s)", status.Phase, record.NodeName(status.Target), status.Reason)), " ")
		for _, at := range status.OwedEphemeral {
			text += " owing " + at.NodeName
		}
	}
	if next.Action == step.Update && next.Err != nil {
		text = "note the error"
	}
	if next.Warning != nil {
		text += ", warn " + next.Warning.NodeName + " " + next.Warning.Reason
	}
	return text
}

// assigning leaves the address Attaching to node a, which has an ephemeral IP.
func (s *script) assigning() {
	s.Address(1)
	s.Node("a")
	s.Instance("a", func(o *plan.Observation) { o.PublicIP = ephemeral })
	s.order()
}

// moving leaves the address Detaching from node a, for node b.
func (s *script) moving() {
	s.Holder("a", 1)
	s.Node("b")
	s.record().Annotations = map[string]string{v1alpha1.MoveToAnnotation: "b"}
	s.order()
	s.record().Annotations = nil
}

// releasing leaves the address Detaching from node a, which is deselected and had an IP of its own.
func (s *script) releasing() {
	s.Holder("a", 1)
	s.record().Status.Target.HadPublicIP = true
	s.Spec().NodeSelector.MatchLabels, s.Spec().ReleaseHold = map[string]v1alpha1.LabelValue{"x": "y"}, &metav1.Duration{}
	s.order()
}

func (s *script) pass(duration time.Duration) {
	s.Now = s.Now.Add(duration)
	s.Listing.At = s.Now
}

func runScripts(t *testing.T, scripts map[string]func(*script)) {
	for name, play := range scripts {
		t.Run(name, func(t *testing.T) { play(&script{World: world.New(), t: t}) })
	}
}

func TestAttachSteps(t *testing.T) {
	runScripts(t, map[string]func(*script){
		"the plain course": func(s *script) {
			s.assigning()
			s.sync("describe a; attach a; Attached a (Assigned); done")
		},
		"a lost reply is found out from the instance": func(s *script) {
			s.assigning()
			s.sync("describe a; attach a; note the error", errLost)
			s.Bind(world.IP(1), "a")
			s.sync("describe a; Attached a (Assigned); done")
		},
		"throttling is no failure": func(s *script) {
			s.assigning()
			for range 2 * step.MaxTries {
				s.sync("describe a; attach a; retry", cloud.ErrThrottled)
				s.pass(time.Minute)
			}
		},
		"a refusal gives the node up": func(s *script) {
			s.assigning()
			s.sync("describe a; attach a; describe a; Free (AttachFailed), warn a AttachFailed; done", cloud.ErrRefused)
		},
		"after a refused swap the node is owed an IP": func(s *script) {
			s.Traits.SwapCutsOff = true
			s.assigning()
			s.sync("describe a; attach a; Free (AttachFailed) owing a, warn a AttachFailed; describe a; restore a; Free (AttachFailed); done", cloud.ErrDenied)
		},
		"an address in use waits for a listing to say by whom": func(s *script) {
			s.assigning()
			s.pass(time.Second)
			s.Listing.At = s.Now.Add(-time.Second)
			s.sync("describe a; attach a; wait", cloud.ErrInUse)
			s.sync("describe a; wait")
			s.Bind(world.IP(1), "stranger")
			s.sync("describe a; Free (Lost); done")
		},
		"a cordon calls off what has not begun, once the API server confirms it": func(s *script) {
			s.assigning()
			s.nodeNamed("a").Spec.Unschedulable = true
			s.sync("describe a; read; Free (CalledOff); done")
		},
		"a pause does not call off what has begun": func(s *script) {
			s.assigning()
			s.sync("describe a; attach a; note the error", errLost)
			s.Spec().Paused = true
			s.sync("describe a; attach a; Attached a (Assigned); done")
		},
		"an intent that another leader wrote counts as begun": func(s *script) {
			s.assigning()
			s.attempt, s.Spec().Paused = step.Attempt{}, true
			s.sync("describe a; attach a; Attached a (Assigned); done")
		},
		"an unanswered call is undone, after the settle time": func(s *script) {
			s.assigning()
			s.sync("describe a; attach a; note the error", errLost)
			s.Nodes = nil
			s.sync("describe a; read; Detaching (CalledOff); wait")
			s.pass(s.SettleTime)
			s.sync("detach a; Free (CalledOff) owing a; describe a; restore a; Free (CalledOff); done")
		},
		"a static address is not pushed off": func(s *script) {
			s.assigning()
			s.Instance("a", func(o *plan.Observation) { o.Static = true })
			s.sync("describe a; Free (CalledOff); done")
		},
		"a deleted record is rebuilt before the cloud is changed": func(s *script) {
			s.assigning()
			s.record().UID = ""
			s.sync("update; describe a; attach a; Attached a (Assigned); done")
		},
		"the leader leaves its own node to another replica": func(s *script) {
			s.assigning()
			s.LeaderNode, s.Traits.SwapCutsOff = "a", true
			s.sync("done")
		},
		"a holder's address is put back however long it is denied": func(s *script) {
			s.Holder("a", 1)
			s.Bind(world.IP(1), "")
			s.order()
			for range 2 * step.MaxTries {
				s.sync("describe a; attach a; note the error", cloud.ErrDenied)
				s.pass(time.Minute)
			}
			s.sync("describe a; attach a; Attached a (PutBack); done")
		},
	})
}

func TestDetachSteps(t *testing.T) {
	runScripts(t, map[string]func(*script){
		"a move": func(s *script) {
			s.moving()
			s.sync("detach a; Attaching b (Moved); describe b; attach b; Attached b (Moved); done")
		},
		"an attachment whose reply was lost may not be seen yet": func(s *script) {
			s.moving()
			s.record().Status.Former.UnansweredAt = new(metav1.NewTime(s.Now))
			s.sync("detach a; wait", cloud.ErrNotSeen)
			s.pass(s.SettleTime)
			s.sync("detach a; Attaching b (Moved); describe b; Detaching b (Moved); detach a; Attaching b (Moved); describe b; attach b; Attached b (Moved); done", cloud.ErrNotSeen)
		},
		"a move whose detachment is refused stays": func(s *script) {
			s.moving()
			s.sync("detach a; Attached a (CalledOff), warn b AttachFailed; done", cloud.ErrDenied)
		},
		"a move whose attachment fails goes back": func(s *script) {
			s.moving()
			s.sync("detach a; Attaching b (Moved); describe b; attach b; Attaching a (PutBack), warn b AttachFailed; describe a; attach a; Attached a (PutBack); done", nil, cloud.ErrDenied)
		},
		"a description from before the detachment does not finish the way back": func(s *script) {
			s.moving()
			s.sync("detach a; Attaching b (Moved); describe b; attach b; retry", nil, cloud.ErrThrottled)
			s.Instance("a", func(o *plan.Observation) { o.PublicIP = world.IP(1) })
			s.sync("describe b; attach b; Attaching a (PutBack), warn b AttachFailed; describe a; wait", cloud.ErrDenied)
			s.Instance("a", func(o *plan.Observation) { o.PublicIP = ephemeral })
			s.sync("describe a; attach a; Attached a (PutBack); done")
		},
		"an address that shows on its target is believed after the settle time": func(s *script) {
			s.moving()
			s.sync("detach a; Attaching b (Moved); describe b; attach b; retry", nil, cloud.ErrThrottled)
			s.Bind(world.IP(1), "b")
			s.sync("describe b; wait")
			s.pass(s.SettleTime)
			s.Instance("b", func(o *plan.Observation) { o.At = s.Now })
			s.sync("describe b; Attached b (Moved); done")
		},
		"a pause calls off a detachment that has not been sent": func(s *script) {
			s.moving()
			s.Spec().Paused = true
			s.sync("Attached a (CalledOff); done")
		},
		"a pause does not call off one that may have landed": func(s *script) {
			s.moving()
			s.sync("detach a; note the error", errLost)
			s.Spec().Paused = true
			s.sync("detach a; Attaching b (Moved); describe b; attach b; Attached b (Moved); done")
		},
		"a refused release is called off when the node is selected again": func(s *script) {
			s.releasing()
			s.sync("detach a; note the error, warn a DetachFailed", cloud.ErrDenied)
			s.Spec().NodeSelector.MatchLabels = nil
			s.sync("Attached a (CalledOff); done")
		},
	})
}

func TestRestoreSteps(t *testing.T) {
	const released = "detach a; Free (Deselected) owing a; "
	runScripts(t, map[string]func(*script){
		"after a release": func(s *script) {
			s.releasing()
			s.sync(released + "describe a; restore a; Free (Deselected); done")
		},
		"a recreated VM is owed nothing": func(s *script) {
			s.releasing()
			s.Instance("a", func(o *plan.Observation) { o.UID = "new" })
			s.sync(released + "describe a; Free (Deselected); done")
		},
		"unless an unanswered call may have taken its IP": func(s *script) {
			s.releasing()
			s.record().Status.Former.UnansweredAt = new(metav1.NewTime(s.Now))
			s.Instance("a", func(o *plan.Observation) { o.UID = "new" })
			s.sync(released + "describe a; restore a; Free (Deselected); done")
		},
		"a debt is never dropped": func(s *script) {
			s.releasing()
			s.sync(released+"describe a; restore a; note the error, warn a NoPublicIP", nil, cloud.ErrDenied)
			for range 2 * step.MaxTries {
				s.pass(time.Hour)
				s.sync("describe a; restore a; note the error", cloud.ErrDenied)
			}
			s.sync("describe a; restore a; Free (Deselected); done")
		},
		"the cloud has none to give": func(s *script) {
			s.releasing()
			s.sync(released+"describe a; restore a; Free (Deselected), warn a NoPublicIP; done", nil, cloud.ErrNoEphemeral)
		},
		"it waits while another address is on its way to the node": func(s *script) {
			s.releasing()
			s.Records[world.IP(2)] = &v1alpha1.PublicAddress{Status: v1alpha1.PublicAddressStatus{Phase: v1alpha1.PhaseAttaching, Target: &v1alpha1.Placement{NodeName: "a"}}}
			s.sync(released + "blocked")
		},
	})
}

func TestSuccessfulCallOutlastsAFailedWrite(t *testing.T) {
	s := &script{World: world.New(), t: t}
	s.assigning()
	attempt := s.attempt.After(step.Call{Binding: cloud.Binding{User: "a"}}, s.Now)
	for range 2 {
		step := step.NextStep(s.record(), attempt, step.Observed{Settings: s.Settings, Now: s.Now})
		if attempt = step.Attempt; describeStep(step) != "Attached a (Assigned)" {
			t.Fatalf("got %s", describeStep(step))
		}
	}
}

func TestRecreatedVMIsOwedAnIPBesidesItsPredecessor(t *testing.T) {
	status := &record.Status{}
	for _, uid := range []string{"old", "new", "new"} {
		status.Target = &v1alpha1.Placement{ProviderID: "a", InstanceID: uid, HadPublicIP: true}
		status.Free(record.ReasonCalledOff, time.Now())
	}
	if len(status.OwedEphemeral) != 2 {
		t.Errorf("got %+v", status.OwedEphemeral)
	}
}
