package compat

import "mooring.dev/mooring/pkg/app"

// Its one flag, -label-dir, is Mooring's own.
var autoLabeller = tool{
	name:     "k8s-auto-labeller",
	defaults: map[string]string{"controllers": "label"},
	flags:    func() ownFlags { return &autoLabellerFlags{} },
}

type autoLabellerFlags struct{}

func (*autoLabellerFlags) apply(o *app.Options) error {
	// The old tool recorded nothing about the labels that it set.
	o.Label.Adopt = true
	return nil
}
