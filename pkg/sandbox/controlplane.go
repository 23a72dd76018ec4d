// Package sandbox runs Mooring on one machine: a real etcd and kube-apiserver, a
// simulated cloud, simulated nodes, and the real mooring program. Everything
// listens on loopback. It serves the demo, the tests and the benchmarks.
package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"mooring.dev/mooring/pkg/client/clientset/versioned"
)

// Namespace is where the shipped manifests put Mooring.
const Namespace = "mooring-system"

// ControlPlane is an etcd and a kube-apiserver that enforces RBAC.
type ControlPlane struct {
	// Kubeconfig, Config and the clients are an administrator's.
	Kubeconfig string
	Config     *rest.Config
	Kube       kubernetes.Interface
	Mooring    versioned.Interface
	Dynamic    dynamic.Interface

	dir         string
	etcd        *embed.Etcd
	apiserver   *Process
	controllers []*Process
	// managerFlags are kube-controller-manager's, if it runs.
	managerFlags []string
	program      string
	args         []string
}

// StartControlPlane starts an empty control plane that keeps its files in dir.
func StartControlPlane(ctx context.Context, dir string) (*ControlPlane, error) {
	return StartControlPlaneWith(ctx, dir)
}

// StartControlPlaneWith is StartControlPlane with further flags for kube-apiserver.
func StartControlPlaneWith(ctx context.Context, dir string, flags ...string) (*ControlPlane, error) {
	// These count on controllers that do not run here.
	own := []string{"--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"}
	return startControlPlane(ctx, dir, []net.IP{net.IPv4(127, 0, 0, 1)}, append(own, flags...))
}

// StartWholeControlPlane starts one for real kubelets, with the scheduler and the controller manager.
// It listens on the first IP, and its certificate has the others too.
func StartWholeControlPlane(ctx context.Context, dir string, ips ...net.IP) (*ControlPlane, error) {
	p, err := startControlPlane(ctx, dir, append(ips, net.IPv4(10, 96, 0, 1)), []string{"--kubelet-preferred-address-types=InternalIP"})
	if err != nil {
		return nil, err
	}
	const forPods = ",serviceaccount,root-ca-cert-publisher,endpointslice,resourcequota,clusterrole-aggregation"
	if err := p.startControllers(ctx, "--controllers="+workloadControllers+forPods, "--root-ca-file="+filepath.Join(dir, "apiserver.crt")); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func startControlPlane(ctx context.Context, dir string, ips []net.IP, flags []string) (*ControlPlane, error) {
	program, err := Program(ctx, "kube-apiserver")
	if err != nil {
		return nil, err
	}
	p := &ControlPlane{dir: dir, program: program, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err = p.startEtcd(); err == nil {
		err = p.configure(ips)
	}
	if err == nil {
		p.args = append(p.args, flags...)
		err = p.StartAPIServer(ctx)
	}
	if err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// startControllers starts kube-scheduler, and kube-controller-manager with these flags.
func (p *ControlPlane) startControllers(ctx context.Context, flags ...string) error {
	p.managerFlags = flags
	for name, args := range map[string][]string{"kube-scheduler": nil, "kube-controller-manager": flags} {
		program, err := Program(ctx, name)
		if err != nil {
			return err
		}
		process, err := StartProcess(program, append(args, "--kubeconfig="+p.Kubeconfig, "--secure-port=0", "--leader-elect=false"), nil, filepath.Join(p.dir, name+".log"))
		if err != nil {
			return err
		}
		p.controllers = append(p.controllers, process)
	}
	return nil
}

// startEtcd embeds etcd, because packaged builds are too old for streaming lists.
func (p *ControlPlane) startEtcd() (err error) {
	config := embed.NewConfig()
	config.Dir = filepath.Join(p.dir, "etcd")
	config.UnsafeNoFsync = true
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.ListenClientUrls, config.AdvertiseClientUrls = anyPort, anyPort
	config.ListenPeerUrls, config.AdvertisePeerUrls = anyPort, anyPort
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.EnableGRPCGateway = false
	if p.etcd, err = embed.StartEtcd(config); err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	return nil
}

func (p *ControlPlane) configure(ips []net.IP) error {
	address, err := FreeAddress()
	if err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(address)
	host := ips[0].String()
	address = net.JoinHostPort(host, port)
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, ips[1:], nil)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	file := func(name string, content []byte) string {
		path := filepath.Join(p.dir, name)
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
		return path
	}
	signingKeyPath := file("service-account.key", signingKey)
	p.args = []string{
		"--etcd-servers=" + p.EtcdURL(),
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--tls-cert-file=" + file("apiserver.crt", certificate), "--tls-private-key-file=" + file("apiserver.key", key),
		"--token-auth-file=" + file("tokens.csv", []byte(token+",admin,admin,system:masters\n")),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://" + address,
		"--service-account-key-file=" + signingKeyPath, "--service-account-signing-key-file=" + signingKeyPath,
		"--service-cluster-ip-range=10.96.0.0/16",
	}
	if err != nil {
		return err
	}

	p.Config = &rest.Config{Host: "https://" + address, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}, QPS: -1}
	p.Kube, p.Mooring, p.Dynamic = kubernetes.NewForConfigOrDie(p.Config), versioned.NewForConfigOrDie(p.Config), dynamic.NewForConfigOrDie(p.Config)
	return p.writeKubeconfig(p.Kubeconfig, token, "default")
}

func (p *ControlPlane) writeKubeconfig(path, token, namespace string) error {
	const name = "mooring-sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: p.Config.Host, CertificateAuthorityData: p.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}

// StartAPIServer starts kube-apiserver, again after KillAPIServer, and waits until it is ready.
func (p *ControlPlane) StartAPIServer(ctx context.Context) (err error) {
	if p.apiserver, err = StartProcess(p.program, p.args, nil, filepath.Join(p.dir, "kube-apiserver.log")); err != nil {
		return err
	}
	err = Await(ctx, 2*time.Minute, func() error {
		if p.apiserver.Exited() != nil {
			log := p.apiserver.Log()
			return fmt.Errorf("kube-apiserver %w: %s", ErrHopeless, log[max(0, len(log)-2000):])
		}
		return p.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
	if err != nil || p.managerFlags == nil {
		return err
	}
	return p.startControllers(ctx, p.managerFlags...)
}

// EtcdURL is where etcd listens, for what the API server offers no way to do.
func (p *ControlPlane) EtcdURL() string { return "http://" + p.etcd.Clients[0].Addr().String() }

// APIServer is the running kube-apiserver.
func (p *ControlPlane) APIServer() *Process { return p.apiserver }

// KillAPIServer begins an outage. The scheduler and the controller manager end too, as they do once they have lost
// their leases. A controller manager that ran on would afterwards take every node for dead.
func (p *ControlPlane) KillAPIServer() {
	for _, process := range p.controllers {
		process.Kill()
	}
	if p.controllers = nil; p.apiserver != nil {
		p.apiserver.Kill()
	}
}

// Stop ends the control plane, and leaves its files.
func (p *ControlPlane) Stop() {
	p.KillAPIServer()
	if p.etcd != nil {
		p.etcd.Close()
	}
}

// ErrHopeless ends Await at once, when a condition's error wraps it.
var ErrHopeless = errors.New("has failed")

// Await polls until the condition returns nil, and otherwise returns its last error.
func Await(ctx context.Context, timeout time.Duration, condition func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		last = condition()
		return last == nil || errors.Is(last, ErrHopeless), nil
	})
	if err != nil {
		return fmt.Errorf("gave up waiting: %w", cmp.Or(last, err))
	}
	return last
}
