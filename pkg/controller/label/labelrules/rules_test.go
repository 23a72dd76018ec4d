package labelrules

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

type files = map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, content files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range content {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o750))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func load(t *testing.T, dir string) *Rules {
	t.Helper()
	folder, err := Read(dir)
	must(t, err)
	return folder.Parse()
}

func nodeWith(t *testing.T, set, owned string) *corev1.Node {
	t.Helper()
	parsed, err := labels.ConvertSelectorToLabelsMap(set)
	must(t, err)
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: parsed, Annotations: map[string]string{OwnedAnnotation: owned}}}
}

func describe(o Outcome) string {
	return fmt.Sprintf("%s | %s | %s", labels.Set(o.Node.Labels), o.Node.Annotations[OwnedAnnotation], strings.Join(o.Clashes, ","))
}

func TestDerive(t *testing.T) {
	for name, c := range map[string]struct {
		rules               files
		labels, owned, want string
		adopt               bool
	}{
		"any line matches":           {files{"x/y": "nope\na in (1,2), !c"}, "a=2", "", "a=2,x/y=true | x/y | ", false},
		"a bare key needs no value":  {files{"x": "a"}, "a=false", "", "a=false,x=true | x | ", false},
		"an empty file matches none": {files{"x": "# later\n\n"}, "a=1", "", "a=1 |  | ", false},
		"a chain, in one go":         {files{"a": "b", "b": "c", "n": "!a"}, "c=1,n=true", "n", "a=true,b=true,c=1 | a,b | ", false},
		"a chain outlives no cause":  {files{"a": "b", "b": "c"}, "a=true,b=true", "a,b", " |  | ", false},
		"a deleted rule":             {files{}, "x=true,y=true", "x", "y=true |  | ", false},
		"someone else's value":       {files{"x": "a", "y": "x=true"}, "a=1,x=no", "x", "a=1,x=no |  | x", false},
		"someone else's true":        {files{"x": "a"}, "a=1,x=true", "", "a=1,x=true |  | ", false},
		"adopted where it matches":   {files{"x": "a", "y": "b"}, "a=1,x=true,y=true", "", "a=1,x=true,y=true | x | ", true},
		"a bad file changes nothing": {files{"x": "a\n=", "y": "a\n=", "z": "x"}, "a=1,x=true", "x", "a=1,x=true,z=true | x,z | ", false},
		"nor does a cycle":           {files{"x": "y", "y": "x\na"}, "a=1,x=true", "x", "a=1,x=true | x | ", false},
		"backups are no rules":       {files{".x": "a", "x~": "a", "#x#": "a", "x.BAK": "a", ".git/x": "a", "d/.x.swp": "a"}, "a=1", "", "a=1 |  | ", false},
	} {
		if got := describe(load(t, write(t, c.rules)).Derive(nodeWith(t, c.labels, c.owned), c.adopt)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAKubeletCannotHaveAProtectedLabelRemoved(t *testing.T) {
	const admins, derived = "node-restriction.kubernetes.io/pci", "node-role.kubernetes.io/sip"
	rules := load(t, write(t, files{derived: "a"}))
	node := rules.Derive(nodeWith(t, "a=1,"+admins+"=true,"+derived+"=true", admins+","+derived), false).Node
	if owned := Owned(node); node.Labels[admins] != value || len(owned) != 1 || owned[0] != derived {
		t.Errorf("Mooring owns %v of %v", owned, node.Labels)
	}
	// Nor can it keep one by taking it off the list.
	node.Annotations[OwnedAnnotation] = admins
	delete(node.Labels, "a")
	if got := describe(rules.Derive(node, false)); got != admins+"=true |  | " {
		t.Errorf("got %q", got)
	}
}

func TestAKubeletCannotHaveAProtectedLabelAdopted(t *testing.T) {
	const key = "node-restriction.kubernetes.io/pci"
	rules := load(t, write(t, files{key: "want"}))
	node := rules.Derive(nodeWith(t, key+"=true", ""), false).Node
	node.Labels["want"], node.Annotations[OwnedAnnotation] = "pci", key
	node = rules.Derive(node, false).Node
	delete(node.Labels, "want")
	if node = rules.Derive(node, false).Node; node.Labels[key] != value {
		t.Errorf("the labels are %v", node.Labels)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "vendor.example/usb-1a6e_089a.present\nkind in (a,b)\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	for _, text := range []string{
		clean, "\ufeff" + clean, utf16, strings.TrimSpace(clean), strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		"\n \t" + strings.ReplaceAll(clean, "\n", " \u00a0\n\n  "), strings.ReplaceAll(clean, "\n", " # why\n"),
	} {
		rules := load(t, write(t, files{"x": text}))
		for set, want := range map[string]bool{"vendor.example/usb-1a6e_089a.present=true": true, "kind=b": true, "kind=c": false} {
			if got := rules.Derive(nodeWith(t, set, ""), false).Node.Labels["x"] == "true"; got != want || len(rules.Problems) > 0 {
				t.Errorf("%q on %s: got %t, with %v", text, set, got, rules.Problems)
			}
		}
	}
}

func TestProblemsNameFileAndLine(t *testing.T) {
	dir := write(t, files{
		"good": "a", "syntax": "a\r\n\r\nb in c", "My Rule": "a", "a/b/c": "a", "mooring.dev/address": "a", "huge": strings.Repeat("a\n", maxFileSize),
		"p": "other\nq", "q": "r", "r": "p", "self": "!self", "after": "p",
		"zeros": "a\n\x00\x00", "unsure": "a\nafter!=true", "has-ip": "mooring.dev/pool", "wants-ip": "a,!has-ip",
	})
	must(t, os.Symlink("nowhere", filepath.Join(dir, "dangling")))
	must(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	rules := load(t, dir)
	for _, want := range []string{
		`syntax:3: "b in c" is not a label selector`, "My Rule: the file's path", "a/b: a label's key has at most one slash", "mooring.dev/address: labels under",
		`zeros:2: "\x00\x00" is not`, "unsure:2: cannot match on the absence of after: it depends on the bad rule p", "wants-ip:1: cannot match on the absence of has-ip",
		"huge: larger than 256 KiB", "p:2: rules build on each other in a cycle: p -> q -> r -> p", "self -> self", "dangling: no such file", "pipe: not a regular file",
	} {
		if !strings.Contains(fmt.Sprint(rules.Problems), want) {
			t.Errorf("%q is missing from %v", want, rules.Problems)
		}
	}
	if rules.Len() != 3 {
		t.Errorf("%d rules work", rules.Len())
	}
}

func TestLimitOnRules(t *testing.T) {
	content := files{}
	for i := range maxRules {
		content[fmt.Sprint("r", i)] = fmt.Sprint("r", i+1)
	}
	dir := write(t, content)
	if got := load(t, dir).Len(); got != maxRules {
		t.Errorf("%d rules work", got)
	}
	must(t, os.WriteFile(filepath.Join(dir, "one-more"), nil, 0o600))
	if _, err := Read(dir); !strings.Contains(fmt.Sprint(err), "more than 2000") {
		t.Errorf("got %v", err)
	}
}

func TestRandomRulesSettleAtOnceAndSpareOthersLabels(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		key := func() string { return fmt.Sprint("k", random.IntN(8)) }
		folder, theirs := &Folder{Files: map[string]File{}}, labels.Set{key(): "true", key(): "other"}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: theirs}}
		for range 10 {
			folder.Files[key()] = File{Text: []string{"", "!"}[random.IntN(2)] + key() + "\n" + key() + "=true," + key()}
			delete(folder.Files, key())
			node = folder.Parse().Derive(node, false).Node
			again := folder.Parse().Derive(node, false).Node
			if !equality.Semantic.DeepEqual(again, node) || !labels.SelectorFromSet(theirs).Matches(labels.Set(node.Labels)) {
				t.Fatalf("seed %d: %v gave %v, and then %v", seed, folder.Files, node.Labels, again.Labels)
			}
		}
	}
}

func TestFolderWithTooMuchTextIsRefused(t *testing.T) {
	dir := t.TempDir()
	for i := range 40 {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint("rule-", i)), []byte(strings.Repeat("a=b\n", maxFileSize/4)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(dir); errors.Is(err, errTooLarge) != (i >= maxTotalSize/maxFileSize) {
			t.Fatalf("with %d files: %v", i+1, err)
		}
	}
}
