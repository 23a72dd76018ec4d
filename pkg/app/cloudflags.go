package app

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/jessevdk/go-flags"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"mooring.dev/mooring/pkg/cloud/providers"
)

// flagValues has the values of flags by name. CloudOptions points to it, and so stays comparable.
type flagValues map[string]*string

// addCloudFlags adds to the parser what derives from the list of clouds.
func addCloudFlags(parser *flags.Parser, options *CloudOptions) {
	name := parser.FindOptionByLongName("cloud")
	name.Default, name.Description = providers.Names()[:1], strings.Join(providers.Names(), " or ")
	parser.FindOptionByLongName("dns-provider").Description = strings.Join(providers.DNSNames(), " or ") + " (default: that of --cloud)"

	// go-flags takes its flags from a struct's tags, so this makes a struct that has a callback for each.
	var fields []reflect.StructField
	for i, flag := range providers.Flags() {
		tag := fmt.Sprintf("long:%q env:%q description:%q", flag.Name, providers.Variable(flag.Name), flag.Description)
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("Flag", i), Type: reflect.TypeFor[func(string)](), Tag: reflect.StructTag(tag)})
	}
	callbacks := reflect.New(reflect.StructOf(fields))
	for i, flag := range providers.Flags() {
		callbacks.Elem().Field(i).Set(reflect.ValueOf(func(value string) {
			if flag.IgnoreCase {
				value = strings.ToLower(strings.TrimSpace(value))
			}
			*options.flagValue(flag.Name) = value
		}))
	}
	_, err := parser.Group.Find("Cloud").AddGroup("For one cloud only", "", callbacks.Interface())
	utilruntime.Must(err)
}

// flagValue returns where the value of a cloud's flag is kept.
func (o *CloudOptions) flagValue(name string) *string {
	switch name {
	case "gcp-project":
		return (*string)(&o.GCPProject)
	case "gcp-endpoint":
		return &o.GCPEndpoint
	}
	if o.others == nil {
		o.others = &flagValues{}
	}
	if (*o.others)[name] == nil {
		(*o.others)[name] = new(string)
	}
	return (*o.others)[name]
}

func (o *CloudOptions) flagValues() map[string]string {
	values := map[string]string{}
	for _, flag := range providers.Flags() {
		values[flag.Name] = *o.flagValue(flag.Name)
	}
	return values
}
