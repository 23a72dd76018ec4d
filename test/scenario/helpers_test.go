package scenario

import (
	"errors"
	"fmt"
	"maps"
)

// settled checks that only the holder, if any, has the address, and that each of the others has a public IP.
func settled(f *fixture, want holding, others ...string) func() error {
	return func() error {
		holders, err := f.Holders(f.TB.Context())
		if err != nil || !maps.Equal(holders, want) {
			return errors.Join(fmt.Errorf("the holders are %v, not %v", holders, want), err)
		}
		for _, name := range others {
			if instance := f.InstanceOf(name); instance.Static || !instance.PublicIP.IsValid() {
				return fmt.Errorf("node %s is left as %+v", name, instance)
			}
		}
		if record := f.Records()[0]; len(record.Annotations) > 0 {
			return fmt.Errorf("the record still has %v", record.Annotations)
		}
		return nil
	}
}
