package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"github.com/jessevdk/go-flags"

	"mooring.dev/mooring/pkg/app/podaddress"
)

// waitForAddress is the command for a container that needs its pod's address. It returns the exit code, or becomes the given command.
func waitForAddress(args []string) int {
	var options struct {
		File string `long:"file" required:"yes" value-name:"PATH" description:"Downward API file of the pod's annotation mooring.dev/address"`
	}
	parser := flags.NewParser(&options, flags.HelpFlag|flags.PassDoubleDash)
	parser.Name, parser.Usage = "mooring wait-for-address", "--file PATH [-- COMMAND...]"
	command, err := parser.ParseArgs(args)
	var program string
	switch dashes := slices.Index(args, "--"); {
	case flags.WroteHelp(err):
		fmt.Println(err)
		return 0
	case err != nil || (len(command) == 0 && dashes < 0):
	case len(command) == 0:
		err = errors.New("no command follows --")
	case dashes < 0 || len(command) != len(args)-dashes-1:
		err = fmt.Errorf("unexpected argument %q; a command goes after --", command[0])
	default:
		program, err = exec.LookPath(command[0])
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
	if err == nil && program != "" {
		if err = os.Setenv("MOORING_ADDRESS", ip.String()); err == nil {
			err = syscall.Exec(program, command, os.Environ())
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mooring wait-for-address:", err)
		return 1
	}
	fmt.Println(ip)
	return 0
}
