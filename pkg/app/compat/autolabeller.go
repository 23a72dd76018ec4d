package compat

import (
	"cmp"

	"mooring.dev/mooring/pkg/app"
)

// Its flags -label-dir and -kubeconfig are Mooring's own.
var autoLabeller = tool{
	name:     "k8s-auto-labeller",
	defaults: map[string]string{"controllers": "label"},
	flags:    func() ownFlags { return &autoLabellerFlags{} },
}

type autoLabellerFlags struct {
	Master         string `long:"master" description:"--apiserver"`
	MetricsAddress string `long:"metrics-address" default:":8080" description:"Where the old tool served /metrics; Mooring serves it there too"`
}

func (f *autoLabellerFlags) apply(o *app.Options) error {
	o.Kubernetes.APIServer, o.Takeover.Address = cmp.Or(f.Master, o.Kubernetes.APIServer), f.MetricsAddress
	// The old tool recorded nothing about the labels that it set.
	o.Label.Adopt = true
	return nil
}
