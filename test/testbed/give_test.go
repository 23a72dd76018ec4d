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
		ip, sip := blue.reserve("sip", 1)[0], blue.example("pods-sip.yaml")
		blue.addNodes(taintedSIPNodes, "a")
		blue.apply(sip)
		blue.await(blue.partner.hears(answersOf(ip)))
		green.addNodes(taintedSIPNodes, "b")
		green.apply(sip)

		clusters, names := []*bed{blue, green}, []string{"blue", "green"}
		for i, cluster := range clusters {
			text, err := os.ReadFile(cluster.Kubeconfig)
			blue.must(err)
			blue.must(os.WriteFile(names[i], []byte(strings.ReplaceAll(string(text), "mooring-sandbox", names[i])), 0o600))
		}
		t.Log("The address was silent for", blue.silences(min(*rounds, 4), []stream{answersOf(ip)}, func(round int) {
			from, to := round%2, 1-round%2
			clusters[to].kubectl("wait", "publicaddresses", "--all", "--for", "jsonpath={.status.phase}=Foreign", "--timeout", patience.String())
			blue.run("", "env", "KUBECONFIG=blue:green", "kubectl", "mooring", "give", ip.String(), "--context", names[from], "--to-context", names[to])
			clusters[from].await(clusters[from].doctor)
		}))
	})
}
