package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"mooring.dev/mooring/deploy"
	"mooring.dev/mooring/pkg/sandbox"
	"mooring.dev/mooring/pkg/simulator"
)

const senders = 3

var podTiming = sandbox.PodTiming{Start: 500 * time.Millisecond, Stop: 500 * time.Millisecond}

func (w *world) podStory() []step {
	var before map[string]string
	var dark time.Duration
	show := func(context.Context) error {
		return w.showSenders(before)
	}
	return []step{{
		title: "A StatefulSet of three mail senders starts. An address follows each pod, and the pod is told which.",
		act:   w.startSenders,
		check: func(context.Context) error {
			if before = w.kubelets.Serving(); len(before) != senders {
				return fmt.Errorf("serving are %v", before)
			}
			return nil
		},
		show: show,
	}, {
		title: "Every node is drained and replaced. Each pod comes back with the address that it had.",
		act: func(ctx context.Context) error {
			stop := w.kubelets.MeasureDarkTime(ctx, senders)
			defer func() { dark = stop() }()
			for i := range senders {
				old := fmt.Sprint("old-", i)
				if err := errors.Join(w.addSenderNode(ctx, fmt.Sprint("new-", i)), w.Drain(ctx, old, patience), w.EndNode(ctx, old)); err != nil {
					return err
				}
			}
			return sandbox.Await(ctx, patience, func() error {
				if now := w.kubelets.Serving(); !maps.Equal(now, before) {
					return fmt.Errorf("serving are %v, not %v", now, before)
				}
				return nil
			})
		},
		check: func(context.Context) error { return nil },
		show: func(ctx context.Context) error {
			defer fmt.Printf("   dark time: %.1f s an address, of which a pod takes %.1f s to start\n", dark.Seconds()/senders, podTiming.Start.Seconds())
			return show(ctx)
		},
	}}
}

func (w *world) showSenders(addresses map[string]string) error {
	inCloud := w.Cloud.Addresses()
	for _, pod := range slices.Sorted(maps.Keys(addresses)) {
		i := slices.IndexFunc(inCloud, func(a simulator.Address) bool { return a.IP.String() == addresses[pod] })
		if i < 0 {
			return fmt.Errorf("pod %s has the address %q, which the cloud lacks", pod, addresses[pod])
		}
		fmt.Printf("   pod %s has %s, on %s\n", pod, addresses[pod], inCloud[i].Instance)
	}
	return nil
}

func (w *world) startSenders(ctx context.Context) error {
	example, err := deploy.Files.ReadFile("examples/pods-mail.yaml")
	for i := range senders {
		w.Cloud.Reserve(simulator.Address{Tags: map[string]string{"pool": "senders"}})
		err = errors.Join(err, w.addSenderNode(ctx, fmt.Sprint("old-", i)))
	}
	return errors.Join(err, w.Apply(ctx, example))
}

func (w *world) addSenderNode(ctx context.Context, name string) error {
	_, err := w.AddNode(ctx, sandbox.NodeSpec{Name: name, Labels: map[string]string{"role": "senders"}})
	return err
}
