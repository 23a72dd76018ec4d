//go:build interop

// Package interop replaces fleets with the tools that users have, and with no spare address. It runs outside CI.
package interop

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const replicas = 3

var timing = sandbox.PodTiming{Start: 2 * time.Second, Stop: 2 * time.Second}

// setup is a workload with its pool.
type setup struct {
	example harness.Example
	replace []string
	// most is the dark time of an address beyond which the test fails.
	most time.Duration
}

func deployment(handover string) []string {
	return append(harness.AsDeployment(replicas), "handover: WhenDrained", "handover: "+handover)
}

func (s setup) start(t *testing.T) *harness.Workload {
	t.Parallel()
	plane := harness.NewPlane(t)
	harness.Must(t, plane.Install(t.Context()))
	f := harness.On(t, plane, harness.NewCloud(t, simulator.AWS, simulator.Behaviour{Latency: 100 * time.Millisecond}, 1), "mooring")
	f.Env, f.Patience = nil, 5*time.Minute
	w := f.RunPods(s.example, timing)
	w.AddAddresses(replicas)
	w.Deploy(w.Manifests(s.replace...))
	w.Start()
	return w
}

// measure has replace get rid of the nodes that there are once all pods serve.
func (s setup) measure(t *testing.T, w *harness.Workload, replace func(old []string)) {
	before := w.AwaitServing(replicas)
	var old []string
	for _, node := range w.Nodes() {
		old = append(old, node.Name)
	}
	stop := w.MeasureDarkTime(t.Context(), replicas)
	replace(old)
	after := w.AwaitServing(replicas, old...)
	dark := stop() / replicas
	fmt.Printf("%s: %.1f s of dark time an address\n", t.Name(), dark.Seconds())
	if !harness.SameAddresses(before, after) || (s.example.Pool == harness.Mail.Pool && !maps.Equal(before, after)) {
		t.Errorf("the pods had %v, and have %v", before, after)
	}
	if dark > s.most {
		t.Errorf("that is more than %s", s.most)
	}
}

func TestManagedNodeGroupUpdate(t *testing.T) {
	for name, s := range map[string]setup{
		"AddressFollowsPod":                        {harness.Mail, nil, 5 * time.Second},
		"PodFollowsAddress/WhenDrained":            {harness.SIP, deployment("WhenDrained"), 5 * time.Second},
		"PodFollowsAddress/WhenLeaving":            {harness.SIP, deployment("WhenLeaving"), 15 * time.Second},
		"PodFollowsAddress/WhenDrained, DaemonSet": {harness.SIP, nil, 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			w := s.start(t)
			w.AddNodes("old", replicas)
			// EKS pauses for a minute.
			s.measure(t, w, func(old []string) { w.UpdateNodeGroup(old, 10*time.Second) })
		})
	}
}
