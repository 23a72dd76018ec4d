package app

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/jessevdk/go-flags"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"mooring.dev/mooring/pkg/cloud/providers"
)

// addCloudFlags adds to the parser what derives from the list of clouds.
func addCloudFlags(parser *flags.Parser, options *CloudOptions) {
	name := parser.FindOptionByLongName("cloud")
	name.Default, name.Description = providers.Names()[:1], strings.Join(providers.Names(), " or ")
	parser.FindOptionByLongName("dns-provider").Description = strings.Join(providers.DNSNames(), " or ") + " (default: that of --cloud)"

	// go-flags takes its flags from a struct's tags, so this makes a struct that has a callback for each.
	options.Flags = map[string]string{}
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
			options.Flags[flag.Name] = value
		}))
	}
	_, err := parser.Group.Find("Cloud").AddGroup("For one cloud only", "", callbacks.Interface())
	utilruntime.Must(err)
}
