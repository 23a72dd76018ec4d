// Command kubectl-mooring is the kubectl plugin.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/cli-runtime/pkg/genericclioptions"

	"mooring.dev/mooring/pkg/plugin"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := plugin.NewCommand(genericclioptions.NewConfigFlags(true)).ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		if errors.Is(err, plugin.ErrDegraded) {
			os.Exit(3)
		}
		os.Exit(1)
	}
}
