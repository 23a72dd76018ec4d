package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/app/version"
	mooringscheme "mooring.dev/mooring/pkg/client/clientset/versioned/scheme"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/kube"
	"mooring.dev/mooring/pkg/kube/lenient"
	"mooring.dev/mooring/pkg/leaderelection"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// loadEnvironment reads the kubeconfig, and what a pod knows of itself.
func loadEnvironment(o KubernetesOptions) (env Environment, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.Kubeconfig
	overrides := &clientcmd.ConfigOverrides{}
	overrides.ClusterInfo.Server = o.APIServer
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if env.Kube, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return env, errors.New("no cluster to talk to: set --kubeconfig or KUBECONFIG, or run in a pod")
	}
	if err == nil {
		env.Namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return env, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	// Outside a pod there is no such file.
	own, _ := os.ReadFile(podNamespaceFile)
	env.Namespace = cmp.Or(strings.TrimSpace(string(own)), env.Namespace)
	env.NodeName = strings.TrimSpace(os.Getenv("NODE_NAME"))
	return env, nil
}

// connect builds the clients, the elector and the controllers' environment.
// The lease and Events get clients of their own, and so their own rate limits.
func (m *manager) connect(ctx context.Context) (err error) {
	o, base := m.options, rest.CopyConfig(m.process.Kube)
	base.QPS, base.Burst, base.UserAgent = o.Kubernetes.QPS, o.Kubernetes.Burst, "mooring/"+version.String()
	// Inside a cluster, compressing a list of Nodes costs more than sending it.
	base.DisableCompression = true
	// Under another tool's CRD, every write of a field that it lacks would otherwise be logged.
	base.WarningHandler = rest.NewWarningWriter(klog.NewStandardLogger("WARNING").Writer(), rest.WarningWriterOptions{Deduplicate: true})

	if o.LeaderElection.Enabled.On && !o.DryRun.On && !m.fit.NoLease {
		if err := m.joinElection(rest.CopyConfig(base)); err != nil {
			return err
		}
	}

	base.Wrap(m.gate.Wrap(m.fence))
	if len(m.fit.PatchByUpdate) > 0 {
		base.Wrap(kube.PatchByUpdate(m.fit.PatchByUpdate))
	}
	m.env = &controller.Env{Caches: &kube.Caches{}, Workers: o.Workers, DryRun: o.DryRun.On, LastOutage: m.gate.LastOutage, Term: m.elector}
	if m.env.Kube, err = kubernetes.NewForConfig(base); err != nil {
		return err
	}
	if m.env.NodeClient, err = kube.NewNodeClient(base); err != nil {
		return err
	}
	if m.env.Metadata, err = metadata.NewForConfig(base); err != nil {
		return err
	}
	if m.env.Mooring, err = lenient.NewClientset(base); err != nil {
		return err
	}
	if m.env.Dynamic, err = dynamic.NewForConfig(base); err != nil {
		return err
	}
	m.env.Events, err = newRecorder(ctx, base, o.DryRun.On || m.fit.NoEvents)
	return err
}

func (m *manager) joinElection(config *rest.Config) error {
	o := m.options.LeaderElection
	config.Wrap(m.gate.Wrap(nil))
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	m.elector, err = leaderelection.New(client, leaderelection.Config{
		Namespace:     cmp.Or(string(o.Namespace), m.process.Namespace),
		Name:          string(o.ResourceName),
		LeaseDuration: o.LeaseDuration, RenewDeadline: o.RenewDeadline, RetryPeriod: o.RetryPeriod,
		Host: o.Host, NodeName: m.process.NodeName,
	})
	return err
}

func newRecorder(ctx context.Context, config *rest.Config, logOnly bool) (record.EventRecorder, error) {
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), mooringscheme.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	// Warnings are logged at any verbosity, since Events expire within the hour.
	broadcaster.StartEventWatcher(func(e *corev1.Event) {
		if e.Type == corev1.EventTypeWarning {
			klog.FromContext(ctx).Info("Warning", "kind", e.InvolvedObject.Kind, "object", klog.KRef(e.InvolvedObject.Namespace, e.InvolvedObject.Name),
				"reason", e.Reason, "message", e.Message)
		}
	})
	if !logOnly {
		broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: client.Events(corev1.NamespaceAll)})
	}
	return broadcaster.NewRecorder(kinds, corev1.EventSource{Component: "mooring"}), nil
}
