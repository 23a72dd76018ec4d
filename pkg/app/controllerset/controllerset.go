// Package controllerset has the rules of --controllers, which the manager and the kubectl plugin share.
package controllerset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mooring.dev/mooring/pkg/cloud/providers"
)

// Settings are the other flags that decide whether a controller can run.
type Settings struct {
	Cloud                    string
	HasDNSZone, HasNotifyURL bool
}

// Controller is a controller that is turned on.
type Controller struct {
	Name string
	// Implied is true if only * turned it on, and it is newer than some installations that
	// say *. It then must not keep the manager from being ready when its CRDs or RBAC are missing.
	Implied bool
}

var known = []struct {
	name string
	// needs, if set, returns the flag that the controller cannot run without, or "" if that is set.
	needs func(Settings) string
	// onlyByName keeps * from turning on a controller that spends money.
	onlyByName bool
}{
	{name: "address"},
	{name: "podcidr"},
	{name: "label"},
	{name: "dns", needs: needsZone},
	{name: "drift", needs: needsGroups},
	{name: "cycle", needs: needsGroups},
	{name: "reserve", onlyByName: true},
	{name: "notify", needs: needsURL},
}

func needsURL(s Settings) string {
	if s.HasNotifyURL {
		return ""
	}
	return "--notify-url"
}

func needsZone(s Settings) string {
	if s.HasDNSZone {
		return ""
	}
	return "--dns-zone"
}

func needsGroups(s Settings) string {
	if slices.Contains(providers.WithGroups(), s.Cloud) {
		return ""
	}
	return "--cloud=" + strings.Join(providers.WithGroups(), " or ") + ": it works on Auto Scaling groups"
}

// Names returns the name of every controller.
func Names() (names []string) {
	for _, c := range known {
		names = append(names, c.name)
	}
	return names
}

// Enabled returns the controllers that the words of --controllers turn on. A controller whose
// settings are missing is an error if it is named, and is left out if only * asks for it.
func Enabled(list []string, settings Settings) (enabled []Controller, err error) {
	var words []string
	for _, word := range list {
		word = strings.ToLower(word)
		if word != "*" && !slices.Contains(Names(), strings.TrimPrefix(word, "-")) {
			return nil, fmt.Errorf("--controllers: unknown controller %q; there are %s", word, strings.Join(Names(), ", "))
		}
		words = append(words, word)
	}
	for _, c := range known {
		named := slices.Contains(words, c.name)
		if slices.Contains(words, "-"+c.name) || (!named && (c.onlyByName || !slices.Contains(words, "*"))) {
			continue
		}
		if c.needs == nil || c.needs(settings) == "" {
			enabled = append(enabled, Controller{Name: c.name, Implied: c.needs != nil && !named})
		} else if named {
			return nil, fmt.Errorf("the %s controller needs %s", c.name, c.needs(settings))
		}
	}
	if len(enabled) == 0 {
		return nil, errors.New("--controllers turns no controller on; for all but one, write *,-NAME")
	}
	return enabled, nil
}
