package address_test

import (
	"net/netip"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

var changeInstances = []string{
	"compute.instances.get", "compute.instances.addAccessConfig", "compute.instances.deleteAccessConfig", "compute.zoneOperations.get",
	"compute.addresses.use", "compute.networks.useExternalIp", "compute.subnetworks.useExternalIp",
}

func TestStaticAddressOfAnotherProjectStays(t *testing.T) {
	for reason, granted := range map[string][]string{"HasOtherStaticAddress": append(changeInstances, "compute.addresses.list"), "UnsupportedNode": changeInstances} {
		for whose, projects := range map[string]struct{ node, host string }{"the node's": {node: "other"}, "a Shared VPC's host": {host: "other"}} {
			t.Run(whose+"/"+reason, func(t *testing.T) {
				virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
					c.Cloud.Behave(func(b *simulator.Behaviour) {
						b.HostProject, b.OtherProjects = projects.host, map[string][]string{"other": granted}
					})
					c.Reserve(1)
					c.CreatePool(v1alpha1.AddressPoolSpec{})
					own := c.Cloud.Reserve(simulator.Address{Project: "other"}).IP
					c.Cloud.Bind(own, c.Join("a", sipRole, simulator.Instance{Project: projects.node}).ID, 0)
					c.Start()
					if time.Sleep(2 * time.Minute); c.InstanceOf("a").PublicIP != own {
						t.Fatalf("the node's own address was pushed off: %+v", c.Cloud.History())
					}
					c.AwaitCondition(time.Second, v1alpha1.ConditionNodesWaiting, reason, own.String())
				})
			})
		}
	}
}

func TestNoSwapDropsWhatBelongsToAnAccessConfig(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, smallest)
		c.Cloud.SetSecurityPolicy("n0", "regions/europe-west1/securityPolicies/partners-only")
		c.JoinPool("plain")
		c.Must(c.AskMove(holders["n0"], "plain"))
		c.AwaitEvent("plain", "security policy partners-only")
		c.DeleteNode("plain")

		c.Reserve(1)
		c.Join("guarded", sipRole, simulator.Instance{SecurityPolicy: "regions/europe-west1/securityPolicies/edge"})
		c.Join("byoip", sipRole, simulator.Instance{IPCollection: "regions/europe-west1/publicDelegatedPrefixes/own"})
		c.AwaitEvent("guarded", "security policy edge")
		c.AwaitEvent("byoip", "ipCollection own")
		if time.Sleep(10 * time.Minute); changes(c) > 0 {
			t.Errorf("%d changes were tried", changes(c))
		}
		c.AwaitHolders(0, holders)
	})
}

func TestSharedVPCWithoutItsGrantCutsOffOneNodeAtMost(t *testing.T) {
	for deletionNeedsIt, cutOff := range map[bool]int{false: 1, true: 0} {
		virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
			c.Cloud.Behave(func(b *simulator.Behaviour) {
				b.HostProject, b.OtherProjects, b.DeletionUsesSubnetwork = "host", map[string][]string{"host": {"compute.addresses.list"}}, deletionNeedsIt
			})
			c.Reserve(3)
			c.CreatePool(v1alpha1.AddressPoolSpec{})
			c.JoinPool("a", "b", "c")
			c.Start()
			c.AwaitEvent("a", "useExternalIp")
			if time.Sleep(5 * time.Minute); len(offline(c)) != cutOff {
				t.Errorf("%v are cut off", offline(c))
			}
			c.Cloud.Behave(func(b *simulator.Behaviour) {
				b.OtherProjects["host"] = append(b.OtherProjects["host"], changeInstances...)
			})
			awaitHolderCount(c, 6*time.Minute, 3)
		})
	}
}

const ptrName = "mail.example.com."

// mailServer has someone set a PTR name on the holder a, after Mooring has attached the address.
func mailServer(c *cluster, verified ...string) (netip.Addr, *virtual.Replica) {
	c.Cloud.Behave(func(b *simulator.Behaviour) { b.VerifiedDomains = verified })
	ip := c.Reserve(1)[0]
	c.CreatePool(v1alpha1.AddressPoolSpec{})
	c.JoinPool("a")
	replica := c.Start()
	c.AwaitHolders(time.Minute, holding{"a": ip})
	c.Cloud.SetPTR("a", ptrName)
	return ip, replica
}

func TestPTRMovesWithTheAddress(t *testing.T) {
	for name, move := range map[string]func(*cluster, netip.Addr, *virtual.Replica){
		"a move": func(c *cluster, ip netip.Addr, _ *virtual.Replica) {
			c.JoinPool("b")
			c.Must(c.AskMove(ip, "b"))
		},
		"a crash once it is detached": func(c *cluster, ip netip.Addr, leader *virtual.Replica) {
			c.Cloud.Inject(simulator.Fault{Action: "compute.instances.deleteAccessConfig", Times: 1, After: leader.Kill})
			c.JoinPool("b")
			c.Must(c.AskMove(ip, "b"))
			c.Start()
		},
		"a spell of being free": func(c *cluster, _ netip.Addr, leader *virtual.Replica) {
			c.DeleteNode("a")
			c.AwaitHolders(time.Minute, holding{})
			leader.Kill()
			c.Start()
			time.Sleep(2 * time.Minute)
			c.JoinPool("b")
		},
		"the instance is deleted": func(c *cluster, _ netip.Addr, _ *virtual.Replica) {
			time.Sleep(11 * time.Minute)
			c.Cloud.SetState("a", simulator.Terminated)
			c.DeleteNode("a")
			c.JoinPool("b")
		},
	} {
		t.Run(name, func(t *testing.T) {
			virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
				ip, leader := mailServer(c, "example.com")
				move(c, ip, leader)
				if c.AwaitHolders(2*time.Minute, holding{"b": ip}); c.InstanceOf("b").PTR != ptrName || c.InstanceOf("a").PTR != "" {
					t.Errorf("the instances are %+v", c.Cloud.Instances())
				}
			})
		})
	}
}

func TestRefusedPTRIsReportedAndTheAddressServes(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(_ *testing.T, c *cluster) {
		ip, _ := mailServer(c)
		c.JoinPool("b")
		c.Must(c.AskMove(ip, "b"))
		c.AwaitHolders(time.Minute, holding{"b": ip})
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "PTRMissing", ptrName)
		c.Cloud.SetPTR("b", ptrName)
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")
	})
}

func TestEphemeralIPComesBackInItsTier(t *testing.T) {
	for tier, byDefault := range map[string]string{"STANDARD": "PREMIUM", "PREMIUM": "STANDARD"} {
		virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
			c.Cloud.Behave(func(b *simulator.Behaviour) { b.DefaultTier = byDefault })
			ip := c.Cloud.Reserve(simulator.Address{Tags: sipTag, Tier: byDefault}).IP
			c.CreatePool(v1alpha1.AddressPoolSpec{})
			c.Join("a", sipRole, simulator.Instance{Tier: tier})
			// The first swap fails halfway, so that the second finds the instance without an access config.
			c.Cloud.Inject(simulator.Fault{Action: addAccessConfig, Times: 2, Effect: simulator.Refuse})
			c.Start()
			c.AwaitHolders(5*time.Minute, holding{"a": ip})
			c.DeleteNode("a")
			if c.AwaitHolders(time.Minute, holding{}); c.InstanceOf("a").Tier != tier {
				t.Errorf("it was in the tier %s, and is left as %+v", tier, c.InstanceOf("a"))
			}
		})
	}
}

func TestPTROutlastsMistakesAndCanBeDropped(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
		ip, _ := mailServer(c, "example.com")
		c.DeleteNode("a")
		c.AwaitHolders(time.Minute, holding{})
		c.EditPool(func(p *v1alpha1.AddressPool) { p.Spec.AddressSelector.MatchTags["pool"] = "spi" })
		time.Sleep(time.Minute)
		c.EditPool(func(p *v1alpha1.AddressPool) { p.Spec.AddressSelector.MatchTags["pool"] = "sip" })
		c.Cloud.Inject(simulator.Fault{Action: addAccessConfig, Times: 1, Effect: simulator.Refuse})
		c.JoinPool("b")
		if c.AwaitHolders(time.Minute, holding{"b": ip}); c.InstanceOf("b").PTR != ptrName {
			t.Fatalf("the instance is %+v", c.InstanceOf("b"))
		}

		time.Sleep(time.Minute)
		c.Cloud.SetPTR("b", "")
		c.Must(virtual.Edit(t.Context(), c.Mooring.MooringV1alpha1().PublicAddresses(), ip.String(), func(r *v1alpha1.PublicAddress) { r.Annotations = nil }))
		if time.Sleep(time.Minute); len(c.Records()[0].Annotations) > 0 {
			t.Errorf("the name is back: %v", c.Records()[0].Annotations)
		}
	})
}

func TestAnOldSuccessIsNoProofOfPermission(t *testing.T) {
	virtual.Run(t, simulator.GCP, func(t *testing.T, c *cluster) {
		ips := c.Reserve(4)
		c.CreatePool(v1alpha1.AddressPoolSpec{})
		c.JoinPool("a")
		c.Start()
		c.AwaitHolders(time.Minute, holding{"a": ips[0]})
		c.Cloud.Inject(simulator.Fault{Action: addAccessConfig, Effect: simulator.Deny})
		time.Sleep(11 * time.Minute)
		c.JoinPool("b", "c", "d")
		if time.Sleep(time.Minute); len(offline(c)) != 1 {
			t.Errorf("%v are cut off", offline(c))
		}
	})
}
