package app

import (
	"context"
	"net/http"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/app/version"
	"mooring.dev/mooring/pkg/gateway"
)

// GatewayOptions are the flags of mooring gateway.
type GatewayOptions struct {
	gateway.Options
	Logging      LoggingOptions `group:"Logging"`
	Kubeconfig   string         `long:"kubeconfig" description:"Outside a pod; its namespace is that of --pod"`
	ProbeAddress string         `long:"health-probe-address" default:":8081" description:"Where to serve /healthz, /readyz and /metrics"`
}

// RunGateway runs an egress gateway until ctx has ended, and its last connection too.
func RunGateway(ctx context.Context, options *GatewayOptions) error {
	log := gateway.NewLogWriter(os.Stderr)
	defer log.Flush()
	if err := options.Logging.applyTo(log); err != nil {
		return err
	}
	env, err := loadEnvironment(KubernetesOptions{Kubeconfig: options.Kubeconfig})
	if err != nil {
		return err
	}
	env.Kube.UserAgent, env.Kube.ContentType = "mooring-gateway/"+version.String(), runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(env.Kube)
	if err != nil {
		return err
	}
	g := gateway.New(klog.FromContext(ctx), options.Options, client, env.Namespace)
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(nil))
	mux.Handle("GET /readyz", probe([]check{{"gateway", g.Ready}}))
	mux.Handle("GET /metrics", legacyregistry.Handler())
	if err := serve(context.WithoutCancel(ctx), options.ProbeAddress, mux); err != nil {
		return err
	}
	return g.Run(ctx)
}
