// Package compat maps other tools' command lines onto Mooring's options.
// Each tool is one file, and an entry in tools.
package compat

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/jessevdk/go-flags"

	"mooring.dev/mooring/pkg/app"
)

var tools = []tool{ipassign, nodeIPAMController, autoLabeller, estafetteDNS, cyclopsObserver}

// tool describes one command line.
type tool struct {
	name string
	// defaults replace those of Mooring's flags, by the flag's name.
	defaults map[string]string
	// variables maps the name of a Mooring flag to the environment variable that the tool uses for it.
	variables map[string]string
	// flags returns the tool's own flags, as a go-flags struct. They hide Mooring's of the same name.
	flags func() ownFlags
}

type ownFlags interface {
	// apply runs after parsing.
	apply(*app.Options) error
}

// Parse reads "TOOL ARGS…" and that tool's variables. Errors are as from app.Parse.
func Parse(args []string) (*app.Options, error) {
	i := slices.IndexFunc(tools, func(t tool) bool { return len(args) > 0 && t.name == strings.ToLower(args[0]) })
	if i < 0 {
		var names []string
		for _, t := range tools {
			names = append(names, t.name)
		}
		usage := "usage: mooring as TOOL [ARGS...], where TOOL is one of " + strings.Join(names, ", ")
		if len(args) > 0 && slices.Contains([]string{"-h", "-help", "--help"}, args[0]) {
			return nil, &flags.Error{Type: flags.ErrHelp, Message: usage}
		}
		return nil, fmt.Errorf("%s; got %q", usage, args[:min(len(args), 1)])
	}
	return tools[i].parse(args[1:])
}

func (t tool) parse(args []string) (*app.Options, error) {
	options, own := &app.Options{}, t.flags()
	parser := app.NewParser(options)
	parser.Usage = "as " + t.name + " [OPTIONS]"
	for name, value := range t.defaults {
		parser.FindOptionByLongName(name).Default = []string{value}
	}
	for name, variable := range t.variables {
		if variableValue(variable) != "" {
			parser.FindOptionByLongName(name).EnvDefaultKey = variable
		}
	}
	mooring := parser.Groups()[0]
	group, err := parser.AddGroup(t.name, "", own)
	if err != nil {
		return nil, err
	}
	for _, option := range group.Options() {
		if hidden := mooring.FindOptionByLongName(option.LongName); hidden != nil {
			hidden.LongName, hidden.Hidden = "", true
		}
	}
	if _, err := parser.AddGroup("klog's flags, which are ignored", "", &klogFlags{}); err != nil {
		return nil, err
	}
	options.Takeover.Tool = t.name
	if err := app.Parse(parser, withTwoDashes(parser, args)); err != nil {
		return nil, err
	}
	return options, own.apply(options)
}

// withTwoDashes accepts long flags with one dash, as tools built on Go's flag package do.
func withTwoDashes(parser *flags.Parser, args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if name, dashed := strings.CutPrefix(name, "-"); dashed && len(name) > 1 && (name == "help" || parser.FindOptionByLongName(name) != nil) {
			args[i] = "-" + arg
		}
	}
	return args
}

func variableValue(name string) string { return strings.TrimSpace(os.Getenv(name)) }
