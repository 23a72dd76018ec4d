package simulator

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/google/uuid"
)

// longestWait is when zoneOperations.wait gives up on an unfinished operation.
const longestWait = 2 * time.Minute

type gceState struct {
	operations map[string]*operation
	// requests has the operations by request ID.
	requests map[string]*operation
}

type operation struct {
	name    string
	done    chan struct{}
	problem *googleProblem
}

func (o *operation) finished() bool {
	select {
	case <-o.done:
		return true
	default:
		return false
	}
}

// reply is HTTP 200 even for an operation that has failed.
func (o *operation) reply() reply {
	type item struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	out := struct {
		Name       string            `json:"name"`
		Status     string            `json:"status"`
		HTTPStatus int               `json:"httpErrorStatusCode,omitempty"`
		Error      map[string][]item `json:"error,omitempty"`
	}{Name: o.name, Status: "RUNNING"}
	if o.finished() {
		out.Status = "DONE"
	}
	if p := o.problem; p != nil {
		out.HTTPStatus, out.Error = p.status, map[string][]item{"errors": {{strings.ToUpper(p.reason), p.message}}}
	}
	return jsonReply(http.StatusOK, out)
}

// change is checked when it is asked for, and again when its operation ends and it is made.
type change struct {
	check func(instance Instance, late bool) *googleProblem
	make  func(instance Instance, actor string)
}

// operate serves a call that starts an operation. begin checks the request, and returns what to do when the operation ends.
func (c *Cloud) operate(w http.ResponseWriter, r *http.Request, call Call, begin func(Call) (end func() *googleProblem, refusal *googleProblem)) {
	call.Mutates = true
	c.serveGoogle(w, r, call, gceWrites, func(call Call, effect Effect) reply {
		requestID := r.FormValue("requestId")
		if id, err := uuid.Parse(requestID); requestID != "" && (err != nil || id == uuid.Nil) {
			return invalid("Invalid value for field 'requestId'").reply()
		}
		if earlier := c.gce.requests[requestID]; requestID != "" && earlier != nil && (!earlier.finished() || !c.behaviour.ForgetsRequests) {
			return earlier.reply()
		}
		end, refusal := begin(call)
		if refusal != nil {
			return refusal.reply()
		}
		op := &operation{name: fmt.Sprintf("operation-%d", c.nextSerial()), done: make(chan struct{})}
		c.gce.operations[op.name], c.gce.requests[requestID] = op, op
		time.AfterFunc(c.behaviour.OperationTime, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			defer close(op.done)
			if effect == FailOperation {
				op.problem = new(googleFailure(Refuse, call.Action))
			} else {
				op.problem = end()
			}
		})
		return op.reply()
	})
}

// changeInstance is operate for a change to an instance.
func (c *Cloud) changeInstance(w http.ResponseWriter, r *http.Request, action string, change change) {
	c.operate(w, r, Call{Action: action, Instance: r.PathValue("instance")}, func(call Call) (func() *googleProblem, *googleProblem) {
		asked, problem := c.findInstance(r)
		if problem == nil && r.FormValue("networkInterface") != "nic0" {
			problem = new(invalid("Only nic0 is simulated"))
		}
		return func() *googleProblem {
			instance := c.instances[asked.ID].now()
			if instance.Number != asked.Number || instance.State == Terminated {
				return new(notFound(asked.ID))
			}
			late := change.check(instance, true)
			if late == nil {
				change.make(instance, call.Actor)
			}
			return late
		}, cmp.Or(problem, change.check(asked, false))
	})
}

func (c *Cloud) addAccessConfig(w http.ResponseWriter, r *http.Request) {
	config, ok := readBody[gceAccessConfig](w, r)
	if !ok {
		return
	}
	ip, _ := netip.ParseAddr(config.NatIP)
	name := cmp.Or(config.Name, "external-nat")
	c.changeInstance(w, r, "compute.instances.addAccessConfig", change{
		check: func(instance Instance, late bool) *googleProblem {
			address, reserved := c.findAddress(func(a Address) bool { return a.IP == ip && !a.Internal })
			switch {
			case instance.AccessConfig != "":
				return &googleProblem{http.StatusBadRequest, "badRequest", "At most one access config currently supported."}
			case c.checkPTR(config) != nil:
				return c.checkPTR(config)
			case config.NatIP == "":
			case !reserved:
				return new(invalid("The specified external IP address '" + config.NatIP + "' was not found in the region."))
			case address.Tier != cmp.Or(config.Tier, c.defaultTier()):
				return new(invalid("The network tier of the address is " + address.Tier + ", and that of the access config is not."))
			case (address.Instance != "" || address.Service != "") && (late || !c.behaviour.FailsLate):
				return new(invalid("Specified IP address is in-use and would result in a conflict."))
			}
			return nil
		},
		make: func(instance Instance, actor string) {
			if ip.IsValid() {
				c.bind(ip, instance.ID, 0, name, actor)
			} else {
				instance.PublicIP, instance.AccessConfig, instance.Tier = c.ephemeralIP(), name, cmp.Or(config.Tier, c.defaultTier())
				c.instances[instance.ID].set(instance)
			}
			c.setPTR(instance.ID, config.PTR)
		},
	})
}

func (c *Cloud) deleteAccessConfig(w http.ResponseWriter, r *http.Request) {
	name := r.FormValue("accessConfig")
	c.changeInstance(w, r, "compute.instances.deleteAccessConfig", change{
		check: func(Instance, bool) *googleProblem { return nil },
		make: func(instance Instance, actor string) {
			switch {
			case instance.AccessConfig != name:
				// A wrong name succeeds, and removes nothing.
			case instance.Static:
				c.unbind(instance.PublicIP, actor)
			default:
				instance.dropPublicIP()
				c.instances[instance.ID].set(instance)
			}
		},
	})
}

func (c *Cloud) waitForOperation(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	op := c.gce.operations[r.PathValue("operation")]
	// The call is best effort, and may return before the operation ends.
	early := c.random.IntN(4) == 0
	c.mu.Unlock()
	if op != nil && !early {
		select {
		case <-op.done:
		case <-time.After(longestWait):
		case <-r.Context().Done():
		}
	}
	action := "compute.zoneOperations.get"
	if r.PathValue("zone") == "" {
		action = "compute.regionOperations.get"
	}
	c.serveGoogle(w, r, Call{Action: action}, gceWaits, func(Call, Effect) reply {
		if op == nil {
			return notFound(r.PathValue("operation")).reply()
		}
		return op.reply()
	})
}

// Operations counts the Compute Engine operations that have been started.
func (c *Cloud) Operations() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.gce.operations)
}
