// Package labelrules reads a folder of rules, and derives a node's labels from them.
package labelrules

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on a folder. A ConfigMap holds 1 MiB in all.
const (
	maxFileSize  = 256 << 10
	maxTotalSize = 2 << 20
	maxRules     = 2000
)

// Folder is the content of a rules folder at one moment.
type Folder struct {
	// Files has each file by its path, which is the label's key.
	Files map[string]File
	// Dirs are the folders in which a change matters.
	Dirs []string

	size int64
}

// File is a file's text, or why it or a whole subfolder could not be read.
type File struct{ Text, Problem string }

// Read fails only if the folder itself cannot be read, or holds too many rules or too much text.
func Read(dir string) (*Folder, error) {
	f := &Folder{Files: map[string]File{}, Dirs: []string{dir}}
	// In a ConfigMap volume, read through this link: it switches all files at once, and the links beside it are updated later.
	root, data := dir, filepath.Join(dir, "..data")
	version, err := filepath.EvalSymlinks(data)
	if err == nil {
		root = version
	}
	if err := f.readDir(root, ""); err != nil {
		return nil, fmt.Errorf("reading the rules in %s: %w", dir, err)
	}
	if now, _ := filepath.EvalSymlinks(data); now != version {
		return Read(dir)
	}
	return f, nil
}

var (
	errTooMany  = fmt.Errorf("there are more than %d files and folders", maxRules)
	errTooLarge = fmt.Errorf("the files hold more than %d MiB in all", maxTotalSize>>20)
)

func (f *Folder) readDir(dir, prefix string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if isIgnoredFile(entry.Name()) {
			continue
		}
		if len(f.Files)+len(f.Dirs) > maxRules {
			return errTooMany
		}
		key, full := path.Join(prefix, entry.Name()), filepath.Join(dir, entry.Name())
		var text string
		info, err := os.Stat(full)
		switch {
		case err != nil:
		case info.IsDir() && prefix == "":
			f.Dirs = append(f.Dirs, full)
			if err = f.readDir(full, key); err == nil {
				continue
			}
		case info.IsDir():
			err = errors.New("a label's key has at most one slash, so folders do not nest")
		case !info.Mode().IsRegular():
			err = errors.New("not a regular file")
		case info.Size() > maxFileSize:
			err = fmt.Errorf("larger than %d KiB", maxFileSize>>10)
		case f.size+info.Size() > maxTotalSize:
			err = errTooLarge
		default:
			f.size += info.Size()
			text, err = readText(full)
		}
		if errors.Is(err, errTooMany) || errors.Is(err, errTooLarge) {
			return err
		}
		if pathErr, ok := errors.AsType[*os.PathError](err); ok {
			// The full path differs with each version of a ConfigMap.
			err = pathErr.Err
		}
		if f.Files[key] = (File{Text: text}); err != nil {
			f.Files[key] = File{Problem: err.Error()}
		}
	}
	return nil
}

func readText(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	return string(text), err
}

var backupSuffixes = []string{"~", ".bak", ".orig", ".rej", ".save", ".swp", ".swo", ".swx", ".tmp", "___jb_tmp___", "___jb_old___"}

// isIgnoredFile is true for hidden files, and for what editors and file managers leave beside a file.
func isIgnoredFile(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || name == "thumbs.db" || name == "desktop.ini" || name == "lost+found" ||
		slices.ContainsFunc(backupSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// Equal reports whether both hold the same. Either may be nil.
func (f *Folder) Equal(other *Folder) bool {
	return f != nil && other != nil && maps.Equal(f.Files, other.Files)
}

// LostTextSince reports whether a file was removed, or changed in any way other than by appending.
// A file that is half saved looks like that too.
func (f *Folder) LostTextSince(earlier *Folder) bool {
	for key, file := range earlier.Files {
		if now, ok := f.Files[key]; !ok || !strings.HasPrefix(now.Text, file.Text) {
			return true
		}
	}
	return false
}

// WithoutChangedFiles returns a copy in which each file that differs from the earlier folder has a problem instead of its text.
func (f *Folder) WithoutChangedFiles(earlier *Folder) *Folder {
	stable := &Folder{Files: maps.Clone(f.Files), Dirs: f.Dirs}
	for _, files := range []map[string]File{f.Files, earlier.Files} {
		for key := range files {
			if f.Files[key] != earlier.Files[key] {
				stable.Files[key] = File{Problem: "it keeps changing"}
			}
		}
	}
	return stable
}
