package simulator

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var listIndex = regexp.MustCompile(`\.\d+`)

// unknownParameter returns a parameter that is not among known, or "". Ignoring it would hide a
// client's mistake. known is separated by spaces, and has N for any index, as in Filter.N.Name.
func unknownParameter(given url.Values, known string) string {
	names := strings.Fields(known)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) && !slices.Contains(names, listIndex.ReplaceAllString(name, ".N")) {
			return name
		}
	}
	return ""
}

func notSimulated(parameter string) string {
	return "The parameter " + parameter + " is not simulated."
}
