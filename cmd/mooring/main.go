// Command mooring is the controller manager.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/jessevdk/go-flags"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/app"
)

func main() {
	options := &app.Options{}
	err := app.Parse(app.NewParser(options), os.Args[1:])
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

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := app.Run(ctx, options); err != nil {
		klog.FromContext(ctx).Error(err, "Exiting")
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	}
}
