package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/jessevdk/go-flags"

	"mooring.dev/mooring/pkg/app"
)

// runGateway is the command for an egress gateway's pod. It returns the exit code.
func runGateway(args []string) int {
	options := &app.GatewayOptions{}
	parser := flags.NewParser(options, flags.HelpFlag)
	parser.Name = "mooring gateway"
	rest, err := parser.ParseArgs(args)
	switch {
	case flags.WroteHelp(err):
		fmt.Println(err)
		return 0
	case err == nil && len(rest) > 0:
		err = fmt.Errorf("unexpected argument %q", rest[0])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mooring gateway:", err)
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := app.RunGateway(ctx, options); err != nil {
		fmt.Fprintln(os.Stderr, "mooring gateway:", err)
		return 1
	}
	return 0
}
