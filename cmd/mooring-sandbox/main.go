// Command mooring-sandbox runs Mooring on this machine, against a real control
// plane and a simulated cloud.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/jessevdk/go-flags"

	"mooring.dev/mooring/pkg/cloud/providers"
)

type options struct {
	Demo    bool   `long:"demo" description:"Play a short story, check each step, and exit"`
	Cloud   string `long:"cloud" description:"The cloud to simulate"`
	Mooring string `long:"mooring" description:"Path of the mooring program (default: beside this one, or on PATH)"`
}

func main() {
	if err := run(); flags.WroteHelp(err) {
		fmt.Println(err)
		fmt.Print(commandHelp())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "mooring-sandbox:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if args := os.Args[1:]; len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return sendCommand(ctx, args)
	}

	var o options
	parser := flags.NewParser(&o, flags.HelpFlag)
	cloud := parser.FindOptionByLongName("cloud")
	cloud.Choices, cloud.Default = providers.Names(), providers.Names()[:1]
	parser.Usage = "[OPTIONS] [-- MOORING_FLAGS...]\n  mooring-sandbox COMMAND [ARGS...]"
	own, passed := os.Args[1:], []string(nil)
	if i := slices.Index(own, "--"); i >= 0 {
		own, passed = own[:i], own[i+1:]
	}
	if rest, err := parser.ParseArgs(own); err != nil {
		return err
	} else if len(rest) > 0 {
		return fmt.Errorf("unexpected argument %q; flags for mooring go after --", rest[0])
	}

	w, err := startWorld(ctx, o, passed)
	if err != nil {
		return err
	}
	defer w.stop()
	if o.Demo {
		return w.demo(ctx)
	}
	return w.play(ctx)
}
