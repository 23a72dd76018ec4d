// Package notify posts to a webhook when an address changes its holder or is lost, when a release is held, and when a CycleNodeRequest ends.
// It only watches what the other controllers have stored, so nothing waits for the receiver.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	atlassianv1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/kube"
)

const (
	// mergeWindow is how long a notice waits for others. Slack allows one message a second.
	mergeWindow = 5 * time.Second
	maxPause    = 5 * time.Minute
	// maxRetryAfter bounds what a receiver can ask for.
	maxRetryAfter = time.Hour
	postTimeout   = 10 * time.Second
	// lastPostTimeout is short, because the lease passes on only afterwards.
	lastPostTimeout = 3 * time.Second
)

var (
	posts = metrics.NewCounterVec(&metrics.CounterOpts{Name: "mooring_notify_posts_total", Help: "Posts to --notify-url, by result."}, []string{"result"})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(posts) })
)

// Config is what the controller needs besides its environment.
type Config struct {
	// URL is a secret.
	URL string
	// Format is slack or json.
	Format      string
	ClusterName string
	// RequestNamespaces are those whose CycleNodeRequests are watched.
	RequestNamespaces []string
	// Transport, if set, carries the posts.
	Transport http.RoundTripper
}

type notifyController struct {
	Config
	dryRun   bool
	client   *http.Client
	pools    *kube.Cache[*v1alpha1.AddressPool]
	records  *kube.Cache[*v1alpha1.PublicAddress]
	requests kube.Namespaced[*atlassianv1.CycleNodeRequest]
	backlog  backlog
	job      *controller.Job

	// pause doubles with each failure, and ends at resumeAt. Both are the job's own.
	pause    time.Duration
	resumeAt time.Time
}

// New returns the notify controller.
func New(env *controller.Env, config Config) controller.Interface {
	registerMetrics()
	c := &notifyController{Config: config, dryRun: env.DryRun, client: &http.Client{
		Transport: config.Transport, Timeout: postTimeout,
		// A redirect would take the notices to a host that nobody has chosen.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	env.Caches.IfServed(func() { c.pools, c.records = env.AddressPools(), env.PublicAddresses() })
	env.Caches.IfPossible(func() { c.requests = env.CycleNodeRequests(config.RequestNamespaces) })
	c.job = controller.NewJob(env, "notify", c.deliver)
	return c
}

// Synced waits for nothing, since only changes are news.
func (*notifyController) Synced() bool { return true }

func (c *notifyController) Run(ctx context.Context) {
	c.records.OnChange(func(before, after *v1alpha1.PublicAddress) { c.add(addressNotice(before, after)) })
	c.pools.OnChange(func(before, after *v1alpha1.AddressPool) { c.add(poolNotice(before, after)) })
	c.requests.OnChange(func(before, after *atlassianv1.CycleNodeRequest) { c.add(requestNotice(before, after)) })
	c.job.Run(ctx)

	// The next leader knows nothing of the notices that wait here.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastPostTimeout)
	defer cancel()
	c.resumeAt = time.Time{}
	if err := c.deliver(ctx); err != nil {
		klog.FromContext(ctx).Error(err, "Could not post the last notices to --notify-url")
	}
}

func (c *notifyController) add(n *notice) {
	if n != nil {
		n.Time, n.Message = time.Now().UTC().Truncate(time.Second), strings.TrimSpace(fmt.Sprintf("%.1000s", n.Message))
		c.backlog.add(*n)
		c.job.After(mergeWindow)
	}
}

// deliver keeps a pause of its own, because the queue's backoff would end with each new notice.
func (c *notifyController) deliver(ctx context.Context) error {
	if left := time.Until(c.resumeAt); left > 0 {
		c.job.After(left)
		return nil
	}
	b := c.backlog.take()
	if b.Cluster = c.ClusterName; len(b.Notices) == 0 || c.dryRun {
		return nil
	}
	switch status, retryAfter, err := c.post(ctx, b); {
	case err != nil && ctx.Err() != nil:
		c.backlog.putBack(b)
		return ctx.Err()
	case status/100 == 2:
		posts.WithLabelValues("delivered").Inc()
		c.pause = 0
	case err != nil || status/100 == 5 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		posts.WithLabelValues("failed").Inc()
		c.backlog.putBack(b)
		c.pause = min(max(2*c.pause, mergeWindow), maxPause)
		wait := max(c.pause, min(retryAfter, maxRetryAfter))
		c.resumeAt = time.Now().Add(wait)
		c.job.After(wait)
		klog.FromContext(ctx).Error(err, "Could not post to --notify-url, and will try again", "status", status, "after", wait)
	default:
		posts.WithLabelValues("refused").Inc()
		klog.FromContext(ctx).Error(nil, "The receiver at --notify-url refused or redirected a post, so its notices are dropped", "status", status, "notices", len(b.Notices))
	}
	return nil
}

// post reads no body: it could be endless, or repeat the URL.
func (c *notifyController) post(ctx context.Context, b batch) (status int, retryAfter time.Duration, err error) {
	body, err := json.Marshal(b)
	if c.Format == "slack" {
		body, err = json.Marshal(slackMessageOf(b))
	}
	if err != nil {
		return 0, 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		return 0, 0, errors.New("it is not a URL")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.client.Do(request)
	if err != nil {
		return 0, 0, withoutURL(err, request.URL)
	}
	_ = response.Body.Close()
	return response.StatusCode, parseRetryAfter(response.Header.Get("Retry-After")), nil
}

// parseRetryAfter reads seconds or a date. Anything else is no wait.
func parseRetryAfter(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseInt(header, 10, 32)
	return time.Duration(seconds) * time.Second
}

// withoutURL keeps the cause of an error. That may name the host, or quote a reply that repeats the request.
func withoutURL(err error, secret *url.URL) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	text, _, _ := strings.Cut(err.Error(), `"`)
	return errors.New(strings.ReplaceAll(text, secret.Hostname(), "HOST"))
}
