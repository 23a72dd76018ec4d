package simulator

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"strings"
	"sync"
)

const (
	tokenPrefix   = "token-of-"
	accountDomain = "@" + Project + ".iam.gserviceaccount.com"
)

// The simulator checks no signature, so one key serves every account.
var serviceAccountKey = sync.OnceValues(func() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
})

// GoogleCredentials returns a service account key file that gets its tokens from the simulator at url.
func GoogleCredentials(url, actor string) ([]byte, error) {
	key, err := serviceAccountKey()
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]string{
		"type": "service_account", "project_id": Project, "private_key_id": actor, "private_key": string(key),
		"client_email": actor + accountDomain, "token_uri": url + "/token",
	})
}

// serveToken trades a service account's assertion for an access token.
func serveToken(w http.ResponseWriter, r *http.Request) {
	actor := issuerOf(r.PostFormValue("assertion"))
	if actor == "" || r.PostFormValue("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer" {
		jsonReply(http.StatusBadRequest, map[string]string{"error": "invalid_grant"}).send(w)
		return
	}
	jsonReply(http.StatusOK, struct {
		Token   string `json:"access_token"`
		Type    string `json:"token_type"`
		Expires int    `json:"expires_in"`
	}{tokenPrefix + actor, "Bearer", 3600}).send(w)
}

func issuerOf(jwt string) string {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return ""
	}
	var claims struct{ Iss string }
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	return strings.TrimSuffix(claims.Iss, accountDomain)
}

// googleProblem is an error in the terms of Google's APIs.
type googleProblem struct {
	status          int
	reason, message string
}

func (p googleProblem) reply() reply {
	type item struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	}
	type body struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
		Errors  []item `json:"errors"`
	}
	return jsonReply(p.status, map[string]body{"error": {p.status, p.message, []item{{p.reason, p.message}}}})
}

func notFound(resource string) googleProblem {
	return googleProblem{http.StatusNotFound, "notFound", "The resource '" + resource + "' was not found"}
}

func invalid(message string) googleProblem {
	return googleProblem{http.StatusBadRequest, "invalid", message}
}

var googleParameters = map[string]string{
	"compute.addresses.list":               "filter maxResults pageToken",
	"compute.addresses.create":             "requestId",
	"compute.instances.get":                "fields",
	"compute.instances.addAccessConfig":    "networkInterface requestId",
	"compute.instances.updateAccessConfig": "networkInterface requestId",
	"compute.instances.deleteAccessConfig": "networkInterface requestId accessConfig",
	"dns.resourceRecordSets.list":          "name pageToken",
}

// inProject reports whether a request is about that project, which is empty for Project.
func inProject(r *http.Request, project string) bool {
	return r.PathValue("project") == cmp.Or(project, Project)
}

// serveGoogle checks the token and the project, and then serves the call.
func (c *Cloud) serveGoogle(w http.ResponseWriter, r *http.Request, call Call, limit limit, apply func(Call, Effect) reply) {
	actor, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "+tokenPrefix)
	if !ok {
		googleProblem{http.StatusUnauthorized, "authError", "Invalid Credentials"}.reply().send(w)
		return
	}
	project := r.PathValue("project")
	if !c.projectExists(project) {
		notFound("projects/" + project).reply().send(w)
		return
	}
	if name := unknownParameter(r.URL.Query(), "alt prettyPrint "+googleParameters[call.Action]); name != "" {
		invalid(notSimulated(name)).reply().send(w)
		return
	}
	call.Actor = actor
	c.serve(w, request{
		Call: call, limit: limit,
		authorize: func() string { return c.authorizeGoogle(project, call) },
		failure:   func(effect Effect, denied string) reply { return googleFailure(effect, denied).reply() },
		apply:     func(effect Effect) reply { return apply(call, effect) },
	})
}

func googleFailure(effect Effect, permission string) googleProblem {
	switch effect {
	case Deny:
		return googleProblem{http.StatusForbidden, "forbidden", "Required '" + permission + "' permission"}
	case Throttle:
		return googleProblem{http.StatusForbidden, "rateLimitExceeded", "Rate Limit Exceeded"}
	case Refuse:
		return googleProblem{http.StatusPreconditionFailed, "conditionNotMet", "A constraint of the organization forbids this."}
	default:
		return googleProblem{http.StatusServiceUnavailable, "backendError", "Internal error. Please try again."}
	}
}

func jsonReply[T any](status int, document T) reply {
	body, err := json.Marshal(document)
	if err != nil {
		return reply{http.StatusInternalServerError, "text/plain", []byte(err.Error())}
	}
	return reply{status, "application/json", body}
}

// readBody answers the request itself if the body has anything that is not simulated.
func readBody[T any](w http.ResponseWriter, r *http.Request) (body T, ok bool) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&body)
	if err != nil {
		invalid(err.Error()).reply().send(w)
	}
	return body, err == nil
}
