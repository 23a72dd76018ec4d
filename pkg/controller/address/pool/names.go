package pool

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// NameOf returns an address's own DNS name.
func NameOf(naming *v1alpha1.PerAddressName, record *v1alpha1.PublicAddress) (string, error) {
	switch tag := strings.TrimSpace(record.Status.Tags[naming.Tag]); {
	case naming.Tag != "" && tag == "":
		return "", fmt.Errorf("address %s has no tag %q to take its name from", record.Name, naming.Tag)
	case strings.ContainsFunc(tag, func(r rune) bool { return r == ',' || r == '*' || unicode.IsSpace(r) }):
		return "", fmt.Errorf("the tag %q of address %s must be one name, and is %q", naming.Tag, record.Name, tag)
	default:
		name := strings.NewReplacer("{ip}", strings.ReplaceAll(record.Name, ".", "-"), "{tag}", tag).Replace(cmp.Or(naming.Pattern, "{tag}"))
		return strings.TrimSuffix(strings.ToLower(strings.TrimSpace(name)), "."), nil
	}
}

// WantsReverse reports whether each of the pool's addresses is to have its name as its PTR.
func WantsReverse(pool *v1alpha1.AddressPool) bool {
	return pool != nil && pool.Spec.DNS != nil && pool.Spec.DNS.PerAddress != nil && pool.Spec.DNS.PerAddress.Reverse
}
