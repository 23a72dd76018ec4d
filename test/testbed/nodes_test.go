//go:build testbed

package testbed

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/simulator"
)

//go:embed node.sh
var nodeScript string

// nodeSpec describes nodes with a real kubelet, containerd and kube-proxy.
type nodeSpec struct {
	role, taint string
	// zone is the letter of a zone; the first if empty.
	zone string
	// private nodes leave through the NAT gateway.
	private bool
	// viaInternet has the kubelet use the API server's public endpoint.
	viaInternet bool
	// images are there before the kubelet starts.
	images []string
}

type node struct {
	instance simulator.Instance
	process  *exec.Cmd
}

// addNodes boots nodes, and waits until they are Ready.
func (b *bed) addNodes(spec nodeSpec, names ...string) {
	b.t.Helper()
	for _, name := range names {
		b.boot(spec, name)
	}
	b.await(func() error {
		for _, name := range names {
			if node, err := b.Kube.CoreV1().Nodes().Get(b.ctx, name, metav1.GetOptions{}); err != nil || !kube.NodeReady(node) {
				return fmt.Errorf("node %s is not Ready", name)
			}
		}
		return nil
	})
}

func (b *bed) boot(spec nodeSpec, name string) {
	b.t.Helper()
	number, kind := b.booted.Add(1), b.cloud.Kind()
	pods := fmt.Sprintf("10.1.%d.0/24", number)
	instance := simulator.Instance{PrivateIP: netip.MustParseAddr(fmt.Sprint("10.0.1.", number)), Private: spec.private, Zone: kind.Zone()}
	instance.Zone = instance.Zone[:len(instance.Zone)-len(spec.zone)] + spec.zone
	if kind == simulator.GCP {
		instance.ID = name
	}
	instance = b.cloud.Launch(instance)

	kubeconfig := b.Kubeconfig
	if spec.viaInternet {
		text, err := os.ReadFile(kubeconfig)
		b.must(err)
		kubeconfig += "-public"
		b.must(os.WriteFile(kubeconfig, []byte(strings.ReplaceAll(string(text), b.Config.Host, "https://"+publicAPIAddress)), 0o600))
	}
	log, err := os.Create(name + ".log")
	b.must(err)
	defer log.Close()
	process := exec.Command("sh", "-c", nodeScript)
	process.Stdout, process.Stderr = log, log
	process.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID}
	process.Env = append(os.Environ(), "NAME="+name, "IP="+instance.PrivateIP.String(), "PODS="+pods, "ROUTER="+routerIP, "KUBECONFIG="+kubeconfig,
		"PROVIDER_ID="+b.cloud.ProviderID(instance), "LABELS=topology.kubernetes.io/zone="+instance.Zone+",role="+cmp.Or(spec.role, "none"),
		"REGISTRY="+registryAddress, "PAUSE="+pauseImage, "IMAGES="+strings.Join(spec.images, " "))
	if spec.taint != "" {
		process.Env = append(process.Env, "TAINTS="+spec.taint+":NoSchedule")
	}
	b.must(process.Start())
	b.nodes[name] = &node{instance, process}
	shell(b.t, fmt.Sprintf(`ip link add name %[1]s type veth peer eth0 netns %[2]d
		ip address add %[3]s peer %[4]s dev %[1]s
		ip link set dev %[1]s up
		ip route add %[5]s via %[4]s`, name, process.Process.Pid, routerIP, instance.PrivateIP, pods))
}

// powerOff ends every process of a node, and then has the cloud say so.
func (b *bed) powerOff(name string, state simulator.State) {
	b.t.Helper()
	// The link goes first, or the node's kernel would close its connections properly.
	shell(b.t, "ip link delete dev "+name)
	n := b.nodes[name]
	b.must(n.process.Process.Kill())
	_ = n.process.Wait()
	b.cloud.SetState(n.instance.ID, state)
}

// signal sends a signal to a node's processes of that name.
func (b *bed) signal(name, signal, program string) {
	b.t.Helper()
	b.run("", "nsenter", "--target", fmt.Sprint(b.nodes[name].process.Process.Pid), "--pid", "--mount", "busybox", "killall", "-"+signal, program)
}

// holder returns the node whose instance has the address, or "".
func (b *bed) holder(ip netip.Addr) string {
	for name, n := range b.nodes {
		if b.cloud.Instance(n.instance.ID).PublicIP == ip {
			return name
		}
	}
	return ""
}
