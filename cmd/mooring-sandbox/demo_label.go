package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
)

const voicePool = `
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata: {name: voice}
spec:
  nodeSelector: {matchLabels: {voice-capable: "true"}}
  addressSelector: {matchTags: {pool: voice}}
`

func (w *world) labelDir() string { return filepath.Join(w.dir, "labels") }

func (w *world) labelStep() step {
	var ip string
	return step{
		title: "A new rule derives voice-capable=true from a hardware label, which puts dsp-a into another pool.",
		act: func(ctx context.Context) error {
			ip = w.Cloud.Reserve(simulator.Address{Tags: map[string]string{"pool": "voice"}}).IP.String()
			_, err := w.AddNode(ctx, sandbox.NodeSpec{Name: "dsp-a", Labels: map[string]string{"example.com/dsp-card": "present"}})
			return errors.Join(err, w.Apply(ctx, []byte(voicePool)), os.WriteFile(filepath.Join(w.labelDir(), "voice-capable"), []byte("example.com/dsp-card\n"), 0o600))
		},
		check: func(ctx context.Context) error {
			holders, err := w.Holders(ctx)
			if err == nil && (holders["dsp-a"] != ip || len(holders) != 3) {
				return fmt.Errorf("the holders are %v", holders)
			}
			return err
		},
		show: func(ctx context.Context) error { return w.showAddresses(ctx, os.Stdout) },
	}
}
