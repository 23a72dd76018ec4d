package campaign

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

const (
	steps        = 45
	poolSize     = 7
	resyncPeriod = 600 * time.Millisecond
)

var quickLease = []string{"MOORING_LEADER_ELECT_LEASE_DURATION=2s", "MOORING_LEADER_ELECT_RENEW_DEADLINE=1500ms", "MOORING_LEADER_ELECT_RETRY_PERIOD=200ms"}

// storm is one seed's run: two clusters that share a pool, the first with two replicas.
type storm struct {
	t        *testing.T
	random   *rand.Rand
	cloud    *sandbox.Cloud
	clusters []*cluster
	pool     []string
	ledger   *ledger
	serial   int
	// callsPerListing is how many pages one listing of the addresses takes.
	callsPerListing int

	// undo ends the faults that last, each at its time or when the storm is over.
	undo []undo
}

type undo struct {
	at  time.Time
	end func()
}

type cluster struct {
	*harness.Fixture
	replicas int
	// nodes are registered and have a live instance.
	nodes []string
}

func newStorm(t *testing.T, seed uint64) *storm {
	s := &storm{t: t, random: rand.New(rand.NewPCG(seed, 1)), ledger: newLedger()}
	coin := func() bool { return s.random.IntN(2) == 0 }
	pageSize := 4 + s.random.IntN(10)
	s.callsPerListing = 1 + int(seed%2)*((poolSize+2)/pageSize)
	s.cloud = harness.NewCloud(t, harness.Clouds[seed%2], simulator.Behaviour{
		Latency: s.upTo(40 * time.Millisecond), OperationTime: s.upTo(200 * time.Millisecond), PageSize: pageSize,
		RepeatRefused: coin(), RepeatRenewsID: coin(), ProtectsTarget: coin(), FailsLate: coin(), ForgetsRequests: coin(),
	}, seed)
	for i, actor := range []string{"first", "second"} {
		c := &cluster{Fixture: harness.In(t, s.cloud, actor), replicas: 2 - i}
		// An API server that is starting refuses requests until it has read its RBAC rules.
		c.ExpectDenials, c.Patience = true, 60*time.Second
		c.Env = slices.Concat(c.Env, quickLease, []string{"MOORING_RESYNC_PERIOD=" + resyncPeriod.String(), "MOORING_CONTROLLERS=address,podcidr"})
		// Few enough blocks that nodes wait and freed ones are reused; every third node takes a smaller one.
		c.Range("large", "perNodeHostBits: 8", "ipv4: 10.0.0.0/21")
		c.Range("small", "perNodeHostBits: 6", "ipv4: 10.0.0.0/21",
			"nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: size, operator: In, values: ['0']}]}]}")
		c.Pool("handover: WhenLeaving", "failover: {after: 1s}", "taints: {untilAssigned: example.com/no-ip}", "nodeStatus: "+[]string{"Update", "Ignore"}[i])
		s.clusters = append(s.clusters, c)
	}
	s.pool = s.clusters[0].Reserve(poolSize)
	s.addBystanders(s.clusters[0])
	for _, c := range s.clusters {
		s.join(c)
		s.join(c)
		c.restartReplicas()
	}
	return s
}

// addBystanders adds what must never be touched: pool addresses on a NAT gateway
// and on an unselected node, and an address from outside on a selected one.
func (s *storm) addBystanders(c *cluster) {
	nat, onWeb := harness.IP(c.ReserveAs(simulator.Address{Service: "nat"})), harness.IP(c.ReserveAs(simulator.Address{}))
	outside := harness.IP(c.ReserveAs(simulator.Address{Tags: map[string]string{}}))
	s.cloud.Bind(onWeb, c.JoinAs(sandbox.NodeSpec{Name: "web", Labels: map[string]string{}}).ID, 0)
	s.cloud.Bind(outside, c.JoinAs(sandbox.NodeSpec{Name: "occupied"}).ID, 0)
	s.ledger.reserved = []netip.Addr{nat, onWeb, outside}
}

func (s *storm) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(limit)))
}

func (s *storm) lasting(limit time.Duration, end func()) {
	s.undo = append(s.undo, undo{time.Now().Add(s.upTo(limit)), end})
}

func (s *storm) blow() {
	s.clusters[0].AwaitLeader()
	s.cloud.Behave(func(b *simulator.Behaviour) { b.Lag = s.upTo(resyncPeriod * 2 / 3) })
	actions := []struct {
		weight int
		name   string
		do     func(*cluster)
	}{
		{24, "join", s.join}, {12, "end", s.end}, {5, "unregister", s.unregister}, {5, "deselect", s.deselect},
		{6, "cordon", s.cordon}, {6, "fail", s.fail}, {6, "move", s.move}, {4, "unbind", s.unbind},
		{18, "cloud fault", s.cloudFault}, {8, "kill", s.kill}, {4, "pause", s.pause}, {1, "API restart", s.restartAPI},
	}
	var bag []int
	for i, action := range actions {
		bag = append(bag, slices.Repeat([]int{i}, action.weight)...)
	}
	for range steps {
		action, c := actions[bag[s.random.IntN(len(bag))]], s.clusters[s.random.IntN(4)/3]
		s.t.Log(time.Now().Format("15:04:05.000"), c.Actor, action.name)
		action.do(c)
		_, overlap := c.PodCIDRs(s.t.Context())
		c.Must(overlap)
		// This paces the faults; it waits for nothing.
		time.Sleep(s.upTo(300 * time.Millisecond))
		s.endFaults(time.Now())
	}
	s.endFaults(time.Now().Add(time.Hour))
	s.cloud.Behave(func(b *simulator.Behaviour) { b.Lag = 0 })
}

func (s *storm) endFaults(now time.Time) {
	s.undo = slices.DeleteFunc(s.undo, func(u undo) bool {
		if u.at.Before(now) {
			u.end()
		}
		return u.at.Before(now)
	})
	for _, c := range s.clusters {
		c.restartReplicas()
	}
}

func (c *cluster) running() []*harness.Replica {
	return slices.DeleteFunc(c.Replicas(), func(r *harness.Replica) bool { return r.Exited() != nil })
}

func (c *cluster) restartReplicas() {
	for range c.replicas - len(c.running()) {
		c.Spawn(nil)
	}
}

func (s *storm) join(c *cluster) {
	s.serial++
	spec := sandbox.NodeSpec{Name: fmt.Sprint("node-", s.serial), Instance: simulator.Instance{Interfaces: 1 + s.random.IntN(2), Private: s.random.IntN(5) == 0}}
	spec.Labels = map[string]string{"role": "sip", "size": fmt.Sprint(s.serial % 3)}
	s.ledger.owner[c.JoinAs(spec).ID] = c.Actor
	c.nodes = append(c.nodes, spec.Name)
}

// victim picks a node and notes that it is disturbed. The oldest is spared, so
// that each run has a holder which must come through untouched.
func (s *storm) victim(c *cluster) string {
	if len(c.nodes) < 2 {
		s.join(c)
	}
	name := c.nodes[1+s.random.IntN(len(c.nodes)-1)]
	s.ledger.disturb(c.InstanceOf(name).ID)
	return name
}

func (c *cluster) forget(name string) {
	c.nodes = slices.DeleteFunc(c.nodes, func(other string) bool { return other == name })
}

func (s *storm) end(c *cluster) {
	name := s.victim(c)
	c.forget(name)
	s.cloud.SetState(c.InstanceOf(name).ID, simulator.Terminated)
	s.lasting(time.Second, func() { c.DeleteNode(name) })
}

func (s *storm) unregister(c *cluster) {
	name := s.victim(c)
	c.forget(name)
	c.DeleteNode(name)
}

// edit changes a node now, and back later if it is still there.
func (s *storm) edit(c *cluster, change func(name string, disturbed bool) error) {
	name := s.victim(c)
	c.Must(change(name, true))
	s.lasting(4*time.Second, func() {
		if err := change(name, false); !apierrors.IsNotFound(err) {
			c.Must(err)
		}
	})
}

func (s *storm) deselect(c *cluster) {
	s.edit(c, func(name string, disturbed bool) error {
		return c.EditNode(s.t.Context(), name, func(node *corev1.Node) { node.Labels["role"] = map[bool]string{true: "web", false: "sip"}[disturbed] })
	})
}

func (s *storm) cordon(c *cluster) {
	s.edit(c, func(name string, disturbed bool) error {
		return c.EditNode(s.t.Context(), name, func(node *corev1.Node) { node.Spec.Unschedulable = disturbed })
	})
}

func (s *storm) fail(c *cluster) {
	s.edit(c, func(name string, disturbed bool) error { return c.SetReady(s.t.Context(), name, !disturbed) })
}

func (s *storm) move(c *cluster) {
	ip := s.pool[s.random.IntN(poolSize)]
	s.ledger.moves[harness.IP(ip)] = append(s.ledger.moves[harness.IP(ip)], time.Now())
	if err := c.AskMove(ip, c.nodes[len(c.nodes)-1]); !apierrors.IsNotFound(err) {
		c.Must(err)
	}
}

func (s *storm) unbind(*cluster) { s.cloud.Unbind(harness.IP(s.pool[s.random.IntN(poolSize)])) }

func (s *storm) cloudFault(c *cluster) {
	a := c.Actions()
	faults := []simulator.Fault{
		{Action: a.Attach, Effect: simulator.LoseReply}, {Action: a.Detach, Effect: simulator.LoseReply}, {Effect: simulator.LoseReply},
		{Effect: simulator.LoseRequest}, {Effect: simulator.Throttle}, {Effect: simulator.Break}, {Action: a.List, Effect: simulator.Empty},
	}
	fault := faults[s.random.IntN(len(faults))]
	fault.Chance = 0.3 + 0.5*s.random.Float64()
	s.lasting(3*time.Second, s.cloud.Inject(fault))
}

// leader falls back to any replica while the lease is changing hands.
func (c *cluster) leader() *harness.Replica {
	leader, _ := c.Leader(c.TB.Context())
	for _, replica := range c.Replicas() {
		if replica.Replica == leader {
			return replica
		}
	}
	return c.Replicas()[len(c.Replicas())-1]
}

func (s *storm) kill(c *cluster) { c.leader().Kill() }

func (s *storm) pause(c *cluster) {
	leader := c.leader()
	leader.Signal(syscall.SIGSTOP)
	s.undo = append(s.undo, undo{time.Now().Add(3 * time.Second), func() { leader.Signal(syscall.SIGCONT) }})
}

func (s *storm) restartAPI(c *cluster) {
	c.KillAPIServer()
	c.Must(c.StartAPIServer(s.t.Context()))
}
