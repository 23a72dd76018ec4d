// Command image pushes Mooring's image without a container engine. The same programs always give the same digest.
package main

import (
	"archive/tar"
	"bytes"
	"debug/buildinfo"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	log.SetFlags(0)
	tool := flag.String("as", "", `Have the image run "mooring as" this tool`)
	if flag.Parse(); flag.NArg() < 2 {
		log.Fatal("usage: image [-as TOOL] REGISTRY/NAME:TAG PROGRAM...")
	}
	entrypoint := []string{"/bin/mooring"}
	if *tool != "" {
		entrypoint = append(entrypoint, "as", *tool)
	}
	if *tool == "k8s-auto-labeller" {
		// That tool's image has this in its entrypoint too.
		entrypoint = append(entrypoint, "-label-dir", "/labels")
	}
	if err := push(flag.Arg(0), entrypoint, flag.Args()[1:]); err != nil {
		log.Fatal(err)
	}
}

// push takes one program for each architecture, and the credentials of docker login.
func push(reference string, entrypoint, programs []string) error {
	// Strictly, so that a name without a registry does not go to a public one.
	tag, err := name.NewTag(reference, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("the image's name must be REGISTRY/NAME:TAG: %w", err)
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, program := range programs {
		platform, err := platformOf(program)
		if err != nil {
			return err
		}
		image, err := imageOf(program, platform, entrypoint)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := index.Digest()
	fmt.Printf("Pushed %s@%s\n", tag, digest)
	return err
}

func platformOf(program string) (v1.Platform, error) {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return v1.Platform{}, err
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	return v1.Platform{OS: settings["GOOS"], Architecture: settings["GOARCH"]}, nil
}

func imageOf(program string, platform v1.Platform, entrypoint []string) (v1.Image, error) {
	files, err := filesystem(program)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Entrypoint: entrypoint},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// filesystem returns the image's one layer, as a tar file without times or owners.
func filesystem(program string) ([]byte, error) {
	content, err := os.ReadFile(program)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	add := func(header tar.Header, content []byte) {
		header.Mode, header.Size = 0o755, int64(len(content))
		err = errors.Join(err, archive.WriteHeader(&header))
		_, failure := archive.Write(content)
		err = errors.Join(err, failure)
	}
	for _, dir := range []string{"bin/", "etc/", "etc/ssl/", "etc/ssl/certs/"} {
		add(tar.Header{Name: dir, Typeflag: tar.TypeDir}, nil)
	}
	add(tar.Header{Name: "etc/ssl/certs/ca-certificates.crt"}, authorities())
	// Not /mooring, where pods mount the file that has their address.
	add(tar.Header{Name: "bin/mooring"}, content)
	// cyclops's manifest runs this.
	add(tar.Header{Name: "bin/observer", Typeflag: tar.TypeSymlink, Linkname: "mooring"}, nil)
	err = errors.Join(err, archive.Close())
	return layer.Bytes(), err
}

// authorities returns Mozilla's roots at the version in go.mod. A PEM file cannot hold a constraint, so it leaves out those that have one.
func authorities() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
