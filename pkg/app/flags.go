package app

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/jessevdk/go-flags"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Bool is a flag that may be on by default, which go-flags allows no plain bool to be.
type Bool struct{ On bool }

// UnmarshalFlag implements flags.Unmarshaler.
func (b *Bool) UnmarshalFlag(value string) (err error) {
	if b.On, err = strconv.ParseBool(strings.ToLower(strings.TrimSpace(value))); err != nil {
		return fmt.Errorf("%q is neither true nor false", value)
	}
	return nil
}

// Word is a name in which letter case and surrounding space mean nothing.
type Word string

// UnmarshalFlag implements flags.Unmarshaler.
func (w *Word) UnmarshalFlag(value string) error {
	*w = Word(strings.ToLower(strings.TrimSpace(value)))
	return nil
}

// List is a comma list. A repeated flag adds to it.
type List []string

// UnmarshalFlag implements flags.Unmarshaler.
func (l *List) UnmarshalFlag(value string) error {
	*l = append(*l, splitList(value)...)
	return nil
}

func (l List) lower() []string { return splitList(strings.ToLower(strings.Join(l, ","))) }

// IsValidValue implements flags.ValueValidator, so that a value may start with one dash.
func (l *List) IsValidValue(value string) error {
	if strings.HasPrefix(value, "--") {
		return fmt.Errorf("expected a comma list, but got the flag %s", value)
	}
	return nil
}

// Prefixes is a comma list of CIDRs.
type Prefixes []netip.Prefix

// UnmarshalFlag implements flags.Unmarshaler.
func (p *Prefixes) UnmarshalFlag(value string) error {
	for _, text := range splitList(value) {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return fmt.Errorf("%q is not a CIDR such as 10.96.0.0/12", text)
		}
		*p = append(*p, prefix.Masked())
	}
	return nil
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// NewParser returns the parser of Mooring's flags and variables.
func NewParser(options *Options) *flags.Parser {
	parser := flags.NewNamedParser("mooring", flags.HelpFlag|flags.PassDoubleDash)
	parser.Usage = "[OPTIONS]\n  mooring as TOOL [ARGS...]"
	_, err := parser.AddGroup("General", "", options)
	utilruntime.Must(err)
	addCloudFlags(parser, &options.Cloud)
	return parser
}

// Parse reads a command line and the environment. If help was asked for, the
// error is the help text, and flags.WroteHelp is true for it.
func Parse(parser *flags.Parser, args []string) error {
	readVariables(parser.Groups())
	rest, err := parser.ParseArgs(args)
	if err == nil && len(rest) > 0 && strings.Contains(rest[0], "://") {
		return errors.New("unexpected argument: a URL, which is not shown in case it is a secret; look for a space after a flag's =")
	}
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("unexpected argument %q; a boolean takes its value after =, as in --dry-run=false", rest[0])
	}
	return err
}

// readVariables drops the line end that a value from a file brings along, and
// lets an empty variable, as templates leave them, count as unset.
func readVariables(groups []*flags.Group) {
	for _, group := range groups {
		readVariables(group.Groups())
		for _, option := range group.Options() {
			value, set := os.LookupEnv(option.EnvDefaultKey)
			if !set {
				continue
			}
			option.EnvDefaultKey = ""
			if value = strings.TrimSpace(value); value != "" {
				option.Default = []string{value}
			}
		}
	}
}
