package simulator

import (
	"maps"
	"net/http"
	"net/http/httptest"
)

// HasWayOut reports whether the instance can reach the cloud's APIs: by its public IP, or if it is Private, by a NAT gateway.
func (i Instance) HasWayOut() bool { return i.State == Running && (i.Private || i.PublicIP.IsValid()) }

// From returns the APIs as a client on that instance finds them. Without a way out, its packets are
// dropped, and it waits until it gives up. If its public IP changes during a call, the connection is reset.
func (c *Cloud) From(instanceID string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// On GKE, tokens come from the node's own metadata server.
		if r.URL.Path == "/token" {
			c.ServeHTTP(w, r)
			return
		}
		answer, before := httptest.NewRecorder(), c.Instance(instanceID)
		if before.HasWayOut() {
			c.ServeHTTP(answer, r)
		}
		after := c.Instance(instanceID)
		if !before.HasWayOut() || !after.HasWayOut() {
			<-r.Context().Done()
		}
		if r.Context().Err() != nil || after.PublicIP != before.PublicIP {
			panic(http.ErrAbortHandler)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
}
