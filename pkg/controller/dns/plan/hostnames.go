package plan

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

const (
	maxNameLength = 253 - len(OwnerPrefix)
	maxHostnames  = 1000
	maxShared     = 100
)

// Hyphens are checked after the conversion, because names such as "db--1" are in use.
var toASCII = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.CheckHyphens(false)).ToASCII

// splitList splits at commas and line ends, and drops what is blank.
func splitList(list string) (entries []string) {
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }) {
		if entry = strings.TrimFunc(entry, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// normalise turns a hostname or a wildcard as typed into the form that zones hold.
func normalise(typed string) (string, error) {
	rest, wildcard := strings.CutPrefix(typed, "*.")
	if len(rest) > 4*maxNameLength {
		return "", errTooLong
	}
	name, err := toASCII(rest)
	name = strings.TrimSuffix(name, ".")
	for label := range strings.SplitSeq(name, ".") {
		if err != nil || len(content.IsDNS1123Label(label)) > 0 {
			return "", errors.New("each label has 1 to 63 letters, digits or inner hyphens, * may stand first, and commas go between names")
		}
	}
	if wildcard {
		name = "*." + name
	}
	if len(name) > maxNameLength {
		return "", errTooLong
	}
	return name, nil
}

var errTooLong = fmt.Errorf("it is longer than %d characters, which leaves no room for its ownership record", maxNameLength)

// namesWithin returns the names that a malformed entry such as "a.example; b.example" may have meant.
func namesWithin(entry string) (names []string) {
	for part := range strings.FieldsFuncSeq(entry, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) && !strings.ContainsRune("*.-", r)
	}) {
		if name, err := normalise(strings.Trim(part, ".")); err == nil {
			names = append(names, name)
		}
	}
	return names
}

func within(name, zone string) bool { return name == zone || strings.HasSuffix(name, "."+zone) }
