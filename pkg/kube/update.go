package kube

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/transport"
)

// PatchByUpdate turns each patch of these built-in resources into a read and an update, for RBAC that allows no patch.
// Each of Mooring's patches means the same as a JSON merge patch, whichever type it is sent as.
// It works on the server's own JSON, so no field that this client does not know is lost. The update has the
// resourceVersion of the patch, or else that of the read, so it overwrites nobody's change.
func PatchByUpdate(resources []string) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper { return updater{next, resources} }
}

type updater struct {
	next      http.RoundTripper
	resources []string
}

func (u updater) RoundTrip(r *http.Request) (*http.Response, error) {
	collection, name := path.Split(r.URL.Path)
	if r.Method != http.MethodPatch || !slices.Contains(u.resources, path.Base(collection)) {
		return u.next.RoundTrip(r)
	}
	defer r.Body.Close()
	patch, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}

	// A list, because such RBAC may not allow get either.
	read := withBody(r, http.MethodGet, nil)
	read.URL.Path, read.URL.RawQuery = path.Clean(collection), url.Values{"fieldSelector": {fields.OneTermEqualSelector("metadata.name", name).String()}}.Encode()
	read.Header.Set("Accept", runtime.ContentTypeJSON)
	reply, err := u.next.RoundTrip(read)
	if err != nil || reply.StatusCode != http.StatusOK {
		return reply, err
	}
	defer reply.Body.Close()
	var list struct{ Items []json.RawMessage }
	if err := json.NewDecoder(reply.Body).Decode(&list); err != nil {
		return nil, err
	}
	// If the object is gone, the update draws the server's own 404.
	object, _ := json.Marshal(map[string]map[string]string{"metadata": {"name": name, "resourceVersion": "1"}})
	if len(list.Items) > 0 {
		object = list.Items[0]
	}
	if object, err = jsonpatch.MergePatch(object, patch); err != nil {
		return nil, err
	}
	return u.next.RoundTrip(withBody(r, http.MethodPut, object))
}

func withBody(r *http.Request, method string, body []byte) *http.Request {
	r = r.Clone(r.Context())
	r.Method, r.Body, r.ContentLength, r.GetBody = method, io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	r.Header.Set("Content-Type", runtime.ContentTypeJSON)
	if body == nil {
		r.Body = http.NoBody
	}
	return r
}
