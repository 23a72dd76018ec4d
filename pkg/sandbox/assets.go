package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	kubernetesVersion = "1.34.3"
	setupEnvtest      = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"
	// envtestVersion is the nearest release that setup-envtest's index has.
	envtestVersion = "1.34.1"
)

// Program finds one of Kubernetes's programs, such as kube-apiserver or kubectl:
// in KUBEBUILDER_ASSETS, on PATH, or in the user's cache, where it installs them first.
// If KUBERNETES_VERSION is set, it takes that version from the cache and no other.
func Program(ctx context.Context, name string) (string, error) {
	asked := strings.TrimPrefix(strings.TrimSpace(os.Getenv("KUBERNETES_VERSION")), "v")
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" && asked == "" {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(name); err == nil && asked == "" {
		return path, nil
	}
	var dir string
	var err error
	if version := cmp.Or(asked, kubernetesVersion); HasMicromamba() {
		dir, err = Install(ctx, "kubernetes-"+version, "kubernetes-server="+version, "kubernetes-client="+version)
	} else {
		dir, err = installEnvtest(ctx, cmp.Or(asked, envtestVersion))
	}
	if err != nil {
		return "", fmt.Errorf("installing %s (or put it in KUBEBUILDER_ASSETS or on PATH, and unset KUBERNETES_VERSION): %w", name, err)
	}
	return exec.LookPath(filepath.Join(dir, name))
}

// HasMicromamba reports whether Install can work.
func HasMicromamba() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil
}

// Install puts conda-forge packages into the user's cache, once, and returns the folder of their programs.
func Install(ctx context.Context, name string, packages ...string) (string, error) {
	cache, unlock, err := lockCache()
	if err != nil {
		return "", err
	}
	defer unlock()
	prefix := filepath.Join(cache, name)
	complete := filepath.Join(prefix, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return filepath.Join(prefix, "bin"), nil
	}
	fmt.Fprintf(os.Stderr, "Installing %s into %s\n", strings.Join(packages, " "), prefix)
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	args := append([]string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, packages...)
	if output, err := exec.CommandContext(ctx, "micromamba", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("micromamba: %w: %s", err, output)
	}
	return filepath.Join(prefix, "bin"), os.WriteFile(complete, nil, 0o600)
}

func installEnvtest(ctx context.Context, version string) (string, error) {
	cache, unlock, err := lockCache()
	if err != nil {
		return "", err
	}
	defer unlock()
	command := exec.CommandContext(ctx, "go", "run", setupEnvtest, "use", version, "--bin-dir", filepath.Join(cache, "envtest"), "-p", "path")
	command.Stderr = os.Stderr
	dir, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("setup-envtest: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
}

// lockCache keeps the tests of several packages from installing at once.
func lockCache() (dir string, unlock func(), err error) {
	if dir, err = os.UserCacheDir(); err != nil {
		return "", nil, err
	}
	dir = filepath.Join(dir, "mooring")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", nil, err
	}
	lock, err := os.Create(filepath.Join(dir, ".lock"))
	if err != nil {
		return "", nil, err
	}
	unlock = func() { _ = lock.Close() }
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		unlock()
		return "", nil, err
	}
	return dir, unlock, nil
}
