// Command mooring is the controller manager.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/jessevdk/go-flags"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/app"
	"mooring.dev/mooring/pkg/app/compat"
)

const gcPercent = 50

func main() {
	if len(os.Args) > 1 && os.Args[1] == "wait-for-address" {
		os.Exit(waitForAddress(os.Args[2:]))
	}
	if len(os.Args) > 1 && os.Args[1] == "gateway" {
		os.Exit(runGateway(os.Args[2:]))
	}
	options, err := parse(os.Args[1:])
	if err == nil {
		err = options.Validate()
	}
	switch {
	case flags.WroteHelp(err):
		fmt.Println(err)
		return
	case err != nil:
		fmt.Fprintln(os.Stderr, "mooring:", err)
		os.Exit(2)
	}

	// The heap is mostly caches that last, and the process mostly idle, so memory is dearer than collections.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := app.Run(ctx, options); err != nil {
		klog.FromContext(ctx).Error(err, "Exiting")
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	}
}

func parse(args []string) (*app.Options, error) {
	if len(args) > 0 && args[0] == "as" {
		return compat.Parse(args[1:])
	}
	// cyclops's manifest has the command /bin/observer, which the image has as a link to this program.
	if filepath.Base(os.Args[0]) == "observer" {
		return compat.Parse(append([]string{"cyclops-observer"}, args...))
	}
	options := &app.Options{}
	return options, app.Parse(app.NewParser(options), args)
}
