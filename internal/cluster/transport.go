package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// transport retries what a healthy cluster does now and then: 429, 5xx, dropped
// connections and restarts. A request whose answer was lost is sent again, so a
// create may report AlreadyExists, and a guarded update Conflict, for its own
// earlier attempt.
type transport struct {
	next     http.RoundTripper
	usual    patience
	readOnly bool
	log      *log.Logger
}

// patience bounds one attempt, and the time in which new attempts begin.
type patience struct{ attempt, total time.Duration }

type patienceKey struct{}

func withPatience(ctx context.Context, p patience) context.Context {
	return context.WithValue(ctx, patienceKey{}, p)
}

// Looking is for the reads of a wait, which does its own retrying, and says meanwhile that it is blind.
func Looking(ctx context.Context) context.Context {
	return withPatience(ctx, patience{attempt: time.Minute, total: 5 * time.Second})
}

// Once is for a request that is not worth a second try.
func Once(ctx context.Context) context.Context {
	return withPatience(ctx, patience{attempt: 5 * time.Second})
}

type outageKey struct{}

// withOutage keeps requests of the usual patience trying for as long as lasts says that the whole server is away.
func withOutage(ctx context.Context, lasts func() bool) context.Context {
	return context.WithValue(ctx, outageKey{}, lasts)
}

type serverTimeKey struct{}

// withServerTime has one request note what the server's clock showed, if it says.
func withServerTime(ctx context.Context, now *time.Time) context.Context {
	return context.WithValue(ctx, serverTimeKey{}, now)
}

// noAnswerError is a request that got no response however often it was sent.
type noAnswerError struct{ cause error }

func (e *noAnswerError) Error() string { return e.cause.Error() }

// WrappedRoundTripper lets client-go reach the connection pool.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	limits, ok := ctx.Value(patienceKey{}).(patience)
	if !ok {
		limits = t.usual
	}
	limits.attempt = min(limits.attempt, t.usual.attempt)
	body, err := readBody(request)
	if err != nil {
		return nil, err
	}
	giveUp := time.Now().Add(limits.total)
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		if err := t.permit(request, body); err != nil {
			return nil, err
		}
		response, answer, err := t.attempt(request, body, limits.attempt)
		if ctx.Err() != nil && err != nil {
			return nil, context.Cause(ctx)
		}
		if lasts, known := ctx.Value(outageKey{}).(func() bool); known && !ok && lasts() {
			giveUp = time.Now().Add(limits.total)
		}
		if !isTransient(request, response, answer, err) || time.Now().After(giveUp) {
			if err != nil {
				return nil, &noAnswerError{err}
			}
			// client-go would otherwise start its own round of retries.
			response.Header.Del("Retry-After")
			if now, ok := ctx.Value(serverTimeKey{}).(*time.Time); ok {
				*now, _ = http.ParseTime(response.Header.Get("Date"))
			}
			return response, nil
		}
		if err := Sleep(ctx, max(pause/2+rand.N(pause/2), retryAfter(response))); err != nil {
			return nil, err
		}
	}
}

func readBody(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	body, err := io.ReadAll(request.Body)
	return body, errors.Join(err, request.Body.Close())
}

// attempt sends the request once. Unless the response is a stream, it reads the
// whole answer, so that a connection which drops half-way counts as a failure.
func (t *transport) attempt(original *http.Request, body []byte, limit time.Duration) (response *http.Response, answer []byte, err error) {
	defer func(start time.Time) { t.logAttempt(original, response, err, time.Since(start)) }(time.Now())
	ctx := original.Context()
	query := original.URL.Query()
	stream := query.Get("watch") == "true" || query.Get("follow") == "true"
	if !stream {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %s", limit))
		defer cancel()
	}
	request := original.WithContext(ctx)
	if original.Body != nil {
		request.Body = http.NoBody
		if len(body) > 0 {
			request.Body = io.NopCloser(bytes.NewReader(body))
		}
	}
	response, err = t.next.RoundTrip(request)
	if err != nil || stream && response.StatusCode == http.StatusOK {
		return response, nil, err
	}
	answer, err = io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(answer))
	return response, answer, nil
}

// lastingFailures are the server's 500s that come from the request itself or
// from a webhook. The caller knows whether a webhook is worth waiting for.
var lastingFailures = []string{
	"failed to create typed", "failed to create manager", "failed to convert", "failed calling webhook",
	"denied the request", "conversion webhook", "request is too large", "larger than max", undeclaredField,
}

func isTransient(request *http.Request, response *http.Response, answer []byte, err error) bool {
	if err != nil {
		return !errors.As(err, new(*tls.CertificateVerificationError)) && !errors.As(err, new(tls.RecordHeaderError))
	}
	code := response.StatusCode
	if code != http.StatusTooManyRequests && (code < http.StatusInternalServerError || code == http.StatusNotImplemented) {
		return false
	}
	// An eviction's 429 or 500 that names a budget is that budget's verdict.
	if strings.HasSuffix(request.URL.Path, "/eviction") && bytes.Contains(bytes.ToLower(answer), []byte("budget")) {
		return false
	}
	return !slices.ContainsFunc(lastingFailures, func(phrase string) bool { return bytes.Contains(answer, []byte(phrase)) })
}

func retryAfter(response *http.Response) time.Duration {
	if response == nil {
		return 0
	}
	// A missing or unreadable header asks for no wait.
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return time.Duration(min(seconds, 30)) * time.Second
}

// logAttempt writes a line with no header and no body.
func (t *transport) logAttempt(request *http.Request, response *http.Response, err error, took time.Duration) {
	outcome := fmt.Sprint(err)
	if err == nil {
		outcome = response.Status
	}
	t.log.Printf("%s %s: %s in %d ms", request.Method, request.URL.RequestURI(), outcome, took.Milliseconds())
}
