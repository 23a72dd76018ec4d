// Package podaddress reads, inside a pod, the address that Mooring has told it.
package podaddress

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// maxSize is far more than an IP takes.
const maxSize = 1024

// Await waits until a downward API file holds an IP. The kubelet makes the file, empty, before any container starts.
func Await(ctx context.Context, path string) (ip netip.Addr, err error) {
	err = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		text, err := read(path)
		if err != nil {
			return false, fmt.Errorf("%w; check that a downward API volume is mounted there", err)
		}
		if text == "" {
			return false, nil
		}
		if ip, err = netip.ParseAddr(text); err != nil {
			return false, fmt.Errorf("%s holds %.40q and no IP; its fieldPath must be metadata.annotations['mooring.dev/address']", path, text)
		}
		return true, nil
	})
	return ip, err
}

func read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSize))
	return strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff")), err
}
