package lenient

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	atlassianv1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	networkingv1 "mooring.dev/mooring/pkg/apis/networking/v1"
	"mooring.dev/mooring/pkg/client/clientset/versioned"
	"mooring.dev/mooring/pkg/client/clientset/versioned/scheme"
	atlassianclient "mooring.dev/mooring/pkg/client/clientset/versioned/typed/atlassian/v1"
	mooringclient "mooring.dev/mooring/pkg/client/clientset/versioned/typed/mooring/v1alpha1"
	networkingclient "mooring.dev/mooring/pkg/client/clientset/versioned/typed/networking/v1"
)

// clientset exists because the generated constructors take no serializer.
type clientset struct {
	versioned.Interface
	mooring, networking, atlassian rest.Interface
}

// NewClientset is versioned.NewForConfig with the lenient decoder.
func NewClientset(config *rest.Config) (versioned.Interface, error) {
	strict, err := versioned.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	clientFor := func(group schema.GroupVersion) rest.Interface {
		own := rest.CopyConfig(config)
		own.GroupVersion, own.APIPath, own.NegotiatedSerializer = &group, "/apis", codecs{scheme.Codecs.WithoutConversion()}
		// All groups share one limit, as in the generated clientset.
		own.RateLimiter = strict.MooringV1alpha1().RESTClient().GetRateLimiter()
		client, failure := rest.RESTClientFor(own)
		err = errors.Join(err, failure)
		return client
	}
	c := clientset{strict, clientFor(v1alpha1.SchemeGroupVersion), clientFor(networkingv1.SchemeGroupVersion), clientFor(atlassianv1.SchemeGroupVersion)}
	return c, err
}

func (c clientset) MooringV1alpha1() mooringclient.MooringV1alpha1Interface {
	return mooringclient.New(c.mooring)
}

func (c clientset) NetworkingV1() networkingclient.NetworkingV1Interface {
	return networkingclient.New(c.networking)
}

func (c clientset) AtlassianV1() atlassianclient.AtlassianV1Interface {
	return atlassianclient.New(c.atlassian)
}
