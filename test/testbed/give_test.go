//go:build testbed

package testbed

import (
	"os"
	"strings"
	"testing"

	"mooring.dev/mooring/pkg/simulator"
)

func TestGivingToAnotherCluster(t *testing.T) {
	scene(t, "aws", func(t *testing.T) {
		blue := newExampleBed(t, simulator.AWS)
		green := blue.anotherCluster()
		green.addNamespaces("mail", "voice")
		green.installOnSystemNodes(exampleValues, "system2")
		ips, sip := blue.reserve("sip", 3), blue.example("pods-sip.yaml")
		blue.addNodes(taintedSIPNodes, "a", "b", "c")
		blue.apply(sip)
		blue.await(blue.partner.hears(streams(answersOf, ips)...))
		green.addNodes(taintedSIPNodes, "x", "y", "z")
		green.apply(sip)
		green.kubectl("wait", "addresspool/sip", "--for", "jsonpath={.status.shortfall}=3")

		clusters, names := []*bed{blue, green}, []string{"blue", "green"}
		for i, cluster := range clusters {
			text, err := os.ReadFile(cluster.Kubeconfig)
			blue.must(err)
			blue.must(os.WriteFile(names[i], []byte(strings.ReplaceAll(string(text), "mooring-sandbox", names[i])), 0o600))
		}
		t.Log("The addresses were silent for", blue.silences(len(ips), streams(answersOf, ips), func(round int) {
			blue.run("", "env", "KUBECONFIG=blue:green", "kubectl", "mooring", "give", ips[round].String(), "--to-context", "green")
		}))
		blue.await(blue.doctor)
	})
}
