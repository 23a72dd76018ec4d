package compat

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/app"
)

var ipassign = tool{
	name:     "ipassign",
	defaults: map[string]string{"controllers": "address"},
	flags:    func() ownFlags { return &ipassignFlags{} },
}

type ipassignFlags struct {
	IPTagKey string   `long:"ipTagKey" default:"voice" description:"Tag of the addresses; IP_TAG_KEY overrides it"`
	IPTagVal string   `long:"ipTagVal" default:"proxy" description:"Value of that tag; IP_TAG_VAL overrides it"`
	NodeKey  string   `long:"nodeKey" default:"voice" description:"Label of the nodes; NODE_KEY overrides it"`
	NodeVal  string   `long:"nodeVal" default:"proxy" description:"Value of that label; NODE_VAL overrides it"`
	Zone     string   `long:"zone" description:"On GCP, a zone in the addresses' region; ZONE overrides it"`
	Test     app.Bool `long:"test" optional:"yes" optional-value:"true" description:"The same as --dry-run"`
}

func (f *ipassignFlags) apply(o *app.Options) error {
	setting := func(variable, flag string) string { return cmp.Or(variableValue(variable), strings.TrimSpace(flag)) }
	o.DryRun.On = o.DryRun.On || f.Test.On
	o.Cloud.Name = app.Word(strings.ToLower(setting("CLOUD", string(o.Cloud.Name))))
	if o.Cloud.Name == "gcp" {
		o.Cloud.Region = cmp.Or(o.Cloud.Region, app.Word(strings.ToLower(setting("ZONE", f.Zone))))
	}

	tagKey := setting("IP_TAG_KEY", f.IPTagKey)
	if tagKey == "" {
		return errors.New("-ipTagKey must not be empty")
	}
	tags := map[string]v1alpha1.TagValue{tagKey: v1alpha1.TagValue(setting("IP_TAG_VAL", f.IPTagVal))}
	if group := variableValue("GROUP"); group != "" && o.Cloud.Name == "aws" {
		tags["group"] = v1alpha1.TagValue(group)
	}
	nodes := v1alpha1.NodeSelector{MatchLabels: map[string]v1alpha1.LabelValue{
		setting("NODE_KEY", f.NodeKey): v1alpha1.LabelValue(setting("NODE_VAL", f.NodeVal)),
	}}
	if _, err := nodes.AsSelector(); err != nil {
		return fmt.Errorf("-nodeKey and -nodeVal: %w", err)
	}
	o.Address.Pool = &v1alpha1.AddressPool{
		ObjectMeta: metav1.ObjectMeta{Name: "ipassign", Annotations: map[string]string{v1alpha1.HolderAnnotationAnnotation: "ipassign.cycore.io/assigned-ip"}},
		// ipassign's RBAC does not allow writing a Node's status.
		Spec: v1alpha1.AddressPoolSpec{NodeSelector: nodes, AddressSelector: v1alpha1.AddressSelector{MatchTags: tags}, NodeStatus: v1alpha1.NodeStatusWait},
	}
	return nil
}
