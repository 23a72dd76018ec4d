//go:build testbed

package testbed

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/simulator"
)

// early has an example's pool fail over by heartbeats.
var early = []string{"  pods:\n", "  failover: {heartbeatTimeout: 12s, force: true, maxConcurrent: 10}\n  pods:\n"}

// awaitReachable also waits for each node's Lease, which a new kubelet makes only after ten seconds.
func (b *bed) awaitReachable(reachable bool) {
	b.t.Helper()
	b.await(func() error {
		for name, n := range b.nodes {
			if _, err := b.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(b.ctx, name, metav1.GetOptions{}); err != nil && n.process.ProcessState == nil {
				return err
			}
		}
		return nil
	})
	b.kubectl("wait", "publicaddresses", "--all", "--for", fmt.Sprint("condition=Reachable=", reachable), "--timeout", patience.String())
}

// hangHolder hangs the address's node, at any moment between two of its renewals, until the address answers elsewhere.
func (b *bed) hangHolder(ip netip.Addr, meanwhile func()) {
	b.t.Helper()
	b.awaitReachable(true)
	time.Sleep(rand.N(3 * time.Second))
	old := b.holder(ip)
	wake := b.hang(old)
	meanwhile()
	b.awaitMove(ip, old)
	b.await(b.partner.hears(answersOf(ip)))
	// Its pod would go on sending, from another address. So it is replaced, as a dead node is.
	b.powerOff(old, simulator.Terminated)
	wake()
	b.kubectl("delete", "node", old)
}

func TestAHungNodeIsReplaced(t *testing.T) {
	for file, nodes := range map[string]nodeSpec{"pods-sip.yaml": taintedSIPNodes, "pods-sip-statefulset.yaml": sipNodes} {
		scene(t, strings.TrimSuffix(file, ".yaml"), func(t *testing.T) {
			b := newExampleBed(t, simulator.AWS)
			b.addNodes(nodes, "first")
			ip := b.reserve("sip", 1)[0]
			b.apply(b.example(file, append(early, "replicas: 2", "replicas: 1")...))
			b.addNodes(nodes, "spare")
			t.Log("The address was silent for", b.silences(10, []stream{answersOf(ip)}, func(round int) {
				b.hangHolder(ip, func() { b.boot(nodes, fmt.Sprint("spare", round)) })
			}))
			t.Log("Mooring counted", b.darkSeconds())
		})
	}
}

func TestAZoneIsLost(t *testing.T) {
	lose := func(b *bed, holders int, alsoLost func() []string) {
		var lost, spares []string
		for i := range holders {
			lost, spares = append(lost, fmt.Sprint("holder", i)), append(spares, fmt.Sprint("spare", i))
		}
		b.addNodes(taintedSIPNodes, lost...)
		ips := b.reserve("sip", holders)
		b.apply(b.example("pods-sip.yaml", early...))
		all, elsewhere := streams(answersOf, ips), taintedSIPNodes
		b.await(b.partner.hears(all...))
		elsewhere.zone = "b"
		b.addNodes(elsewhere, spares...)
		b.awaitReachable(true)
		b.await(b.partner.hears(all...))

		began := time.Now()
		b.hang(append(lost, alsoLost()...)...)
		for i, ip := range ips {
			b.awaitMove(ip, b.holderAt(ip, began))
			b.await(b.partner.hears(all[i]))
		}
		var silences []time.Duration
		for _, s := range all {
			silences = append(silences, b.partner.silence(s, began).Round(10*time.Millisecond))
		}
		b.t.Log("The addresses were silent for", slices.Sorted(slices.Values(silences)))
	}
	scene(t, "ten-holders", func(t *testing.T) { lose(newExampleBed(t, simulator.AWS), 10, func() []string { return nil }) })
	scene(t, "with-the-leader", func(t *testing.T) {
		b := newBed(t, simulator.AWS)
		b.addNamespaces("mail", "voice")
		b.installOnSystemNodes(exampleValues, "system1", "system2")
		lose(b, 2, func() []string { return []string{b.leader().Spec.NodeName} })
	})
}

// holderAt returns the node that had the address then.
func (b *bed) holderAt(ip netip.Addr, at time.Time) (holder string) {
	for _, transfer := range b.cloud.History() {
		for name, n := range b.nodes {
			if transfer.IP == ip && transfer.To == n.instance.ID && transfer.At.Before(at) {
				holder = name
			}
		}
	}
	return holder
}

func TestALiveNodeKeepsItsAddress(t *testing.T) {
	// Each fault is on the holder "a", and returns once it is over.
	for name, fault := range map[string]func(*bed){
		"dropped-connection": func(b *bed) {
			connection := strings.Fields(b.run("", "ss", "--no-header", "--tcp", "--numeric", "--processes", "dst", b.nodes["a"].instance.PrivateIP.String()))
			var matches []string
			for _, field := range connection {
				if port, isPeer := strings.CutPrefix(field, b.nodes["a"].instance.PrivateIP.String()+":"); isPeer {
					matches = append(matches, "tcp sport "+port, "tcp dport "+port)
				}
			}
			b.drop(matches...)
			b.t.Log("The Lease stood still for", b.longestStall(70*time.Second))
		},
		"restarted-kubelet": func(b *bed) {
			b.signal("a", "STOP", "kubelet")
			time.AfterFunc(20*time.Second, func() { b.signal("a", "KILL", "kubelet") })
			b.t.Log("The Lease stood still for", b.longestStall(30*time.Second))
		},
		"leader-cut-off": func(b *bed) {
			defer b.drop(`meta iifname "a" ip daddr 10.1.0.0/16`)()
			b.awaitReachable(false)
			b.longestStall(30 * time.Second)
		},
		"API-server-away": func(b *bed) {
			b.KillAPIServer()
			time.Sleep(time.Minute)
			b.must(b.StartAPIServer(b.ctx))
			b.longestStall(40 * time.Second)
		},
		"blocked-probes": func(b *bed) {
			b.signal("a", "STOP", "kubelet")
			time.AfterFunc(45*time.Second, func() { b.signal("a", "CONT", "kubelet") })
			b.t.Log("The Lease stood still for", b.longestStall(55*time.Second))
			if output := b.kubectl("mooring", "doctor"); !strings.Contains(output, "the leader cannot reach node a") {
				b.t.Error(output)
			}
		},
	} {
		scene(t, name, func(t *testing.T) {
			b := newExampleBed(t, simulator.AWS)
			if name == "blocked-probes" {
				b.drop("tcp dport 10250")
			}
			b.addNodes(sipNodes, "a")
			ip := b.reserve("sip", 1)[0]
			b.apply(b.example("pods-sip-statefulset.yaml", append(early, "replicas: 2", "replicas: 1")...))
			b.await(b.partner.hears(answersOf(ip)))
			b.addNodes(sipNodes, "b")
			b.awaitReachable(name != "blocked-probes")
			pod := b.pods("voice")[0].UID
			if silences := b.silences(1, []stream{answersOf(ip)}, func(int) { fault(b) }); silences[0] > 0 || b.holder(ip) != "a" || b.pods("voice")[0].UID != pod {
				t.Errorf("the address is on %q, after a silence of %v", b.holder(ip), silences[0])
			}
		})
	}
}

// longestStall watches the Lease of "a" for a while.
func (b *bed) longestStall(duration time.Duration) (longest time.Duration) {
	for began := time.Now(); time.Since(began) < duration; time.Sleep(500 * time.Millisecond) {
		lease, err := b.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(b.ctx, "a", metav1.GetOptions{})
		b.must(err)
		longest = max(longest, time.Since(lease.Spec.RenewTime.Time).Round(time.Second))
	}
	return longest
}
