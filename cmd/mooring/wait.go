package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/jessevdk/go-flags"

	"mooring.dev/mooring/pkg/app/podaddress"
)

// waitForAddress is the command for an init container. It returns the exit code.
func waitForAddress(args []string) int {
	var options struct {
		File string `long:"file" required:"yes" value-name:"PATH" description:"Downward API file of the pod's annotation mooring.dev/address"`
	}
	parser := flags.NewParser(&options, flags.HelpFlag)
	parser.Name = "mooring wait-for-address"
	rest, err := parser.ParseArgs(args)
	switch {
	case flags.WroteHelp(err):
		fmt.Println(err)
		return 0
	case err == nil && len(rest) > 0:
		err = fmt.Errorf("unexpected argument %q", rest[0])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mooring wait-for-address:", err)
		return 2
	}
	// As a container's first process, it would otherwise ignore SIGTERM.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	fmt.Fprintln(os.Stderr, "Waiting for this pod's address. If that lasts, see kubectl mooring why pod/NAME.")
	ip, err := podaddress.Await(ctx, options.File)
	if err != nil {
		fmt.Fprintln(os.Stderr, "mooring wait-for-address:", err)
		return 1
	}
	fmt.Println(ip)
	return 0
}
