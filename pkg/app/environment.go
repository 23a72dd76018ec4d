package app

import (
	"net/http"

	"k8s.io/client-go/rest"

	"mooring.dev/mooring/pkg/controller/address"
)

// Environment is where one manager runs.
type Environment struct {
	// Kube says how to reach the API server.
	Kube *rest.Config
	// Namespace is where the Lease goes, unless a flag says otherwise.
	Namespace string
	// NodeName is the node that the manager runs on, if that is known.
	NodeName string
	// CloudTransport, if set, carries the requests to the cloud.
	CloudTransport http.RoundTripper
	// NotifyTransport, if set, carries the posts to --notify-url.
	NotifyTransport http.RoundTripper
	// DialNode, if set, carries the probes of nodes.
	DialNode address.Dial
	// ServeProbes, if set, starts serving the handler of the probes and the metrics.
	ServeProbes func(http.Handler) error
}
