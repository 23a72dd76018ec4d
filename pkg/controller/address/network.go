package address

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/address/plan"
	"mooring.dev/mooring/pkg/kube/snat"
)

// network owns the network plugin's settings. It reads them only while some pool has a pod that they concern.
type network struct {
	*controller.Job
	wanted   atomic.Bool
	settings atomic.Pointer[snat.Settings]
}

func newNetwork(env *controller.Env, period time.Duration, changed func()) *network {
	n := &network{}
	n.settings.Store(&snat.Settings{})
	n.Job = controller.NewJob(env, "address_network", func(ctx context.Context) error {
		if !n.wanted.Load() {
			return nil
		}
		n.After(period)
		settings := snat.Read(ctx, env.Kube)
		if before := n.settings.Swap(&settings); before.Strict != settings.Strict || !slices.Equal(before.Faults, settings.Faults) {
			changed()
		}
		return nil
	})
	return n
}

// fillIn needs the state's workloads.
func (n *network) fillIn(state *plan.State) {
	wanted := false
	for _, workload := range state.Workloads {
		wanted = wanted || slices.ContainsFunc(workload.Pods, snat.Concerns)
	}
	if wasWanted := n.wanted.Swap(wanted); wanted && !wasWanted {
		n.Now()
	}
	state.SNAT = *n.settings.Load()
}
