// Package cluster is berth's one way to an API server: clients that ride out
// its bad moments, discovery, server-side apply, and waiting for readiness. It
// knows nothing of releases.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Concurrency bounds the requests that one operation has in flight. It stands
// in for a client-side rate limit: a busy server answers 429, and berth yields.
const Concurrency = 64

// ErrNotConfigured means that no kubeconfig, flag or service account names a cluster.
var ErrNotConfigured = errors.New("no cluster is configured")

// Options say which cluster to reach, and how.
type Options struct {
	// Kubeconfig, if not empty, replaces KUBECONFIG and the default file.
	Kubeconfig string
	Overrides  clientcmd.ConfigOverrides
	// ReadOnly makes the transport refuse anything but reads and dry runs.
	ReadOnly bool
	// Log, if not nil, gets a line for each request.
	Log io.Writer
}

// Client is a connection to one cluster. It is safe for concurrent use.
type Client struct {
	// Config carries the retrying transport, so clients made from it have it too.
	Config *rest.Config
	// Typed speaks protobuf.
	Typed    kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// Context is the kubeconfig context's name, if there is one.
	Context string
	// Namespace is the one given by flag, or else the context's.
	Namespace string
	// Version is the server's, such as v1.34.2.
	Version string

	// skew is how far the server's clock is ahead of this machine's.
	skew time.Duration

	mutex       sync.Mutex
	catalogue   *catalogue
	autoscalers map[string]func() (scaleTargets, error)
}

// Connect loads the configuration, and makes sure that the server answers.
func Connect(ctx context.Context, options Options) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = options.Kubeconfig
	// Migration would write to the user's home.
	rules.MigrationRules = nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &options.Overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNotConfigured
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	c, err := newClient(config, options)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	if c.Namespace, _, err = loader.Namespace(); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	if c.Context = options.Overrides.CurrentContext; c.Context == "" {
		// The file has just been loaded without an error.
		raw, _ := loader.RawConfig()
		c.Context = raw.CurrentContext
	}
	return c, c.greet(ctx)
}

func newClient(config *rest.Config, options Options) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = FieldManager
	config.QPS = -1
	config.WarningHandlerWithContext = warningRouter{}
	// The client's own timeout would cut watches short, so it bounds each attempt instead.
	usual := patience{attempt: 70 * time.Second, total: time.Minute}
	if config.Timeout > 0 {
		usual.attempt, config.Timeout = config.Timeout, 0
	}
	logger := log.New(cmp.Or(options.Log, io.Discard), "", 0)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &transport{next: next, usual: usual, readOnly: options.ReadOnly, log: logger}
	})
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}

	c := &Client{Config: config, autoscalers: map[string]func() (scaleTargets, error){}}
	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	protobuf.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if c.Typed, err = kubernetes.NewForConfigAndClient(protobuf, httpClient); err != nil {
		return nil, err
	}
	if c.Dynamic, err = dynamic.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	c.Metadata, err = metadata.NewForConfigAndClient(config, httpClient)
	return c, err
}

// greet reads the version and the catalogue. It has little patience, so that a
// wrong address is reported within seconds.
func (c *Client) greet(ctx context.Context) error {
	brief := withPatience(ctx, patience{attempt: 8 * time.Second, total: 3 * time.Second})
	var serverTime time.Time
	info, err := c.discovery().ServerVersionWithContext(withServerTime(brief, &serverTime))
	if !serverTime.IsZero() {
		c.skew = time.Until(serverTime)
	}
	if apierrors.IsTooManyRequests(err) {
		// The address is right, and the server is busy.
		info, err = c.discovery().ServerVersionWithContext(ctx)
	}
	if err == nil {
		c.Version = info.GitVersion
		err = c.Refresh(ctx)
	}
	var failed *url.Error
	switch {
	case err == nil:
		return nil
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster at %s does not accept your credentials: %w", c.Config.Host, err)
	case errors.As(err, &failed):
		err = failed.Err
	}
	return fmt.Errorf("cannot reach the cluster at %s: %w", c.Config.Host, err)
}

// Now is the time by the server's clock, to within a second. Times in a status are to be compared with it.
func (c *Client) Now() time.Time { return time.Now().Add(c.skew) }

// IsUnreachable reports whether err means that the server gave no answer, or
// no longer accepts the credentials.
func IsUnreachable(err error) bool {
	return errors.As(err, new(*noAnswerError)) || apierrors.IsUnauthorized(err)
}

// IsAway reports whether err means that the server, or what stands before it, cannot answer for now.
func IsAway(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, new(*noAnswerError)) || apierrors.IsTooManyRequests(err) ||
		errors.As(err, &status) && status.Status().Code >= http.StatusInternalServerError
}

// Each calls do for every item, Concurrency at a time, and returns the first
// error. After one, it starts no more calls but lets those in flight finish, so
// that the outcome of every write is known.
func Each[T any](ctx context.Context, items []T, do func(T) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(Concurrency)
	for _, item := range items {
		group.Go(func() error {
			if running.Err() != nil {
				return context.Cause(running)
			}
			return do(item)
		})
	}
	return group.Wait()
}

// Sleep waits for the duration, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
