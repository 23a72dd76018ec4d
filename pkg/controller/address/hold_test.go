package address_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/virtual"
)

var (
	smallest   = v1alpha1.AddressPoolSpec{}
	noHold     = v1alpha1.AddressPoolSpec{ReleaseHold: &metav1.Duration{}}
	holdAnHour = v1alpha1.AddressPoolSpec{ReleaseHold: &metav1.Duration{Duration: time.Hour}}
)

// adopted starts Mooring on nodes n0, n1 and so on that have their addresses already.
func adopted(c *cluster, count int, spec v1alpha1.AddressPoolSpec) (holding, *virtual.Replica) {
	c.T.Helper()
	holders := holding{}
	for i, ip := range c.Reserve(count) {
		name := fmt.Sprint("n", i)
		c.JoinPool(name)
		c.Cloud.Bind(ip, c.InstanceOf(name).ID, 0)
		holders[name] = ip
	}
	c.CreatePool(spec)
	replica := c.Start()
	c.AwaitHolders(time.Minute, holders)
	return holders, replica
}

func selectRole(c *cluster, role v1alpha1.LabelValue) {
	c.EditPool(func(pool *v1alpha1.AddressPool) { pool.Spec.NodeSelector.MatchLabels["role"] = role })
}

func setRole(c *cluster, node, role string) {
	c.EditNode(node, func(n *corev1.Node) { n.Labels["role"] = role })
}

func changes(c *cluster) (count int) {
	for _, call := range c.Cloud.Calls() {
		if call.Mutates {
			count++
		}
	}
	return count
}

func TestTypoDetachesNothing(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		holders, _ := adopted(c, 40, smallest)
		selectRole(c, "ture")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionReleaseHeld, "HoldersDeselected", "and 30 more")
		c.AwaitEvent("sip", "Warning ReleaseHeld")
		time.Sleep(20 * time.Minute)
		c.AwaitHolders(0, holders)

		selectRole(c, "sip")
		c.Until(time.Minute, "the hold is over", func() bool {
			return meta.FindStatusCondition(c.Pools()[0].Status.Conditions, v1alpha1.ConditionReleaseHeld) == nil
		})
		if made := changes(c); made > 0 {
			t.Errorf("%d changes were tried", made)
		}
	})
}

func TestTypoWithoutAHoldIsAWarning(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		adopted(c, 40, noHold)
		selectRole(c, "ture")
		c.AwaitHolders(2*time.Minute, holding{})
		c.AwaitCondition(time.Minute, v1alpha1.ConditionDegraded, "MassRelease", "40 of 40 holders")
		c.AwaitEvent("sip", "Warning MassRelease")
		selectRole(c, "sip")
		c.AwaitCondition(2*time.Minute, v1alpha1.ConditionDegraded, "AsExpected", "")
	})
}

func TestDeadlineOfAHoldOutlastsItsLeader(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		holders, first := adopted(c, 1, v1alpha1.AddressPoolSpec{ReleaseHold: &metav1.Duration{Duration: 5 * time.Minute}})
		deadline := time.Now().Add(5 * time.Minute)
		setRole(c, "n0", "web")
		time.Sleep(3 * time.Minute)
		first.Kill()
		c.Start()
		time.Sleep(time.Until(deadline) - 2*time.Second)
		c.AwaitCondition(0, v1alpha1.ConditionReleaseHeld, "HoldersDeselected", deadline.UTC().Format("2006-01-02T15:04:"))
		c.AwaitHolders(0, holders)
		c.AwaitHolders(5*time.Second, holding{})
	})
}

func TestPoolsAnnotationEndsTheHoldOnce(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 3, holdAnHour)
		setRole(c, "n0", "web")
		setRole(c, "n1", "web")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionReleaseHeld, "HoldersDeselected", "n0, n1")
		c.EditPool(func(p *v1alpha1.AddressPool) {
			p.Annotations = map[string]string{v1alpha1.ConfirmReleaseAnnotation: " Yes"}
		})
		c.AwaitHolders(2*time.Minute, holding{"n2": holders["n2"]})
		c.Until(time.Minute, "the annotation is removed", func() bool { return len(c.Pools()[0].Annotations) == 0 })
		setRole(c, "n2", "web")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionReleaseHeld, "HoldersDeselected", "node n2")
	})
}

func TestHeldAddressIsPutBackButNotKeptForANodeThatIsGone(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, holdAnHour)
		setRole(c, "n0", "web")
		c.AwaitCondition(time.Minute, v1alpha1.ConditionReleaseHeld, "HoldersDeselected", "")
		c.Cloud.Unbind(holders["n0"])
		c.AwaitHolders(2*time.Minute, holders)
		c.DeleteNode("n0")
		c.AwaitHolders(time.Minute, holding{})
	})
}

func confirmRelease(c *cluster) {
	c.EditPool(func(p *v1alpha1.AddressPool) {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, v1alpha1.ConfirmReleaseAnnotation, "true")
	})
}

func TestSwitchToOtherNodesWaitsForItsConfirmation(t *testing.T) {
	for _, spec := range []v1alpha1.AddressPoolSpec{smallest, holdAnHour} {
		t.Run(fmt.Sprint(spec.ReleaseHold), func(t *testing.T) {
			eachCloud(t, func(t *testing.T, c *cluster) {
				holders, _ := adopted(c, 4, spec)
				c.Reserve(1)
				for _, name := range []string{"x", "y", "z"} {
					c.Join(name, map[string]string{"role": "next"}, simulator.Instance{})
				}
				before := len(c.Cloud.History())
				selectRole(c, "next")
				time.Sleep(30 * time.Minute)
				c.AwaitHolders(0, holders)
				c.AwaitCondition(0, v1alpha1.ConditionNodesWaiting, "ReleaseHeld", "3 ReleaseHeld")

				confirmRelease(c)
				c.AwaitHolders(5*time.Minute, holding{"x": holders["n0"], "y": holders["n1"], "z": holders["n2"]})
				moves := c.Cloud.History()[before:]
				for i, transfer := range moves {
					if (transfer.From != "") != (i%2 == 0) {
						t.Errorf("want one move at a time; got %+v", moves)
					}
				}
			})
		})
	}
}

func TestTypoInOneLabelMovesNothing(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *cluster) {
		holders, _ := adopted(c, 3, smallest)
		other := &v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: "voice"}}
		other.Spec.NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"role": "voice"}
		other.Spec.AddressSelector.MatchTags = map[string]v1alpha1.TagValue{"pool": "voice"}
		ip := c.Cloud.Reserve(simulator.Address{Tags: map[string]string{"pool": "voice"}}).IP
		_, err := c.Mooring.MooringV1alpha1().AddressPools().Create(t.Context(), other, metav1.CreateOptions{})
		c.Must(err)
		c.JoinPool("waiting")
		setRole(c, "n0", "voice")
		time.Sleep(20 * time.Minute)
		c.AwaitHolders(0, holders)

		confirmRelease(c)
		holders["waiting"], holders["n0"] = holders["n0"], ip
		c.AwaitHolders(5*time.Minute, holders)
	})
}

func TestTypoInTheMiddleOfAMoveLosesNoAddress(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, smallest)
		c.JoinPool("b")
		c.Cloud.Inject(simulator.Fault{Action: detachAction(c), Instance: c.InstanceOf("n0").ID, Times: 1, After: func() { selectRole(c, "spi"); time.Sleep(time.Second) }})
		c.Must(c.AskMove(holders["n0"], "b"))
		time.Sleep(5 * time.Minute)
		c.AwaitHolders(0, holders)
	})
}

func TestHeldAddressFailsOver(t *testing.T) {
	eachCloud(t, func(_ *testing.T, c *cluster) {
		holders, _ := adopted(c, 1, smallest)
		c.JoinPool("b")
		setRole(c, "n0", "spi")
		time.Sleep(time.Minute)
		stop(c, "n0")
		c.AwaitHolders(time.Minute, holding{"b": holders["n0"]})
	})
}

func TestAConfirmationIsNotForLaterHolds(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(_ *testing.T, c *cluster) {
		ips := c.Reserve(2)
		c.CreatePool(v1alpha1.AddressPoolSpec{ReleaseHold: &metav1.Duration{Duration: 20 * time.Minute}})
		c.JoinPool("a", "b")
		c.Start()
		c.AwaitHolders(time.Minute, holding{"a": ips[0], "b": ips[1]})
		c.EditPool(func(p *v1alpha1.AddressPool) {
			p.Spec.NodeSelector.MatchLabels["role"] = "spi"
			metav1.SetMetaDataAnnotation(&p.ObjectMeta, v1alpha1.ConfirmReleaseAnnotation, "true")
		})
		time.Sleep(time.Minute)
		c.AwaitHolders(time.Second, holding{"a": ips[0], "b": ips[1]})

		// When the hold runs out, the pool says so for as long as the outage lasts.
		time.Sleep(40 * time.Minute)
		c.AwaitCondition(time.Second, v1alpha1.ConditionDegraded, "MassRelease", "2 of 2")
	})
}

func TestASelectorLoopEndsUnderAHoldToo(t *testing.T) {
	virtual.Run(t, simulator.AWS, func(t *testing.T, c *cluster) {
		ip := v1alpha1.LabelValue(c.Reserve(1)[0].String())
		loop := v1alpha1.LabelRequirement{Key: v1alpha1.AddressLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []v1alpha1.LabelValue{ip}}
		c.CreatePool(v1alpha1.AddressPoolSpec{ReleaseHold: &metav1.Duration{Duration: time.Second}, NodeSelector: v1alpha1.NodeSelector{MatchExpressions: []v1alpha1.LabelRequirement{loop}}})
		c.JoinPool("a", "b")
		c.Start()
		c.AwaitCondition(time.Minute, v1alpha1.ConditionNodesWaiting, "SelectorLoop", "")
		if time.Sleep(4 * time.Minute); callsOf(c, associate) > 8 {
			t.Errorf("%d attachments", callsOf(c, associate))
		}
	})
}
