package kube

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"
)

// answerTimeout is how long the API server works on a request, by default. A later answer is taken
// for lost. client-go would wait for it as long as the connection lives, and so would its worker.
const answerTimeout = time.Minute

// sendWithDeadline gives up on an answer, its body included, that the API server would have ended by now.
// rest.Config.Timeout cannot do this, since it knows no difference between a watch and any other request.
func sendWithDeadline(next http.RoundTripper, request *http.Request) (*http.Response, error) {
	timeout := answerTimeout
	if query := request.URL.Query(); query.Get("watch") == "true" {
		// Informers always say how long they want to watch.
		seconds, err := strconv.Atoi(query.Get("timeoutSeconds"))
		if err != nil {
			return next.RoundTrip(request)
		}
		timeout += time.Duration(seconds) * time.Second
	}
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	response, err := next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	response.Body = cancellingBody{response.Body, cancel}
	return response, nil
}

// limitPause shortens the pause that an answer asks for. client-go sleeps through it outside any
// deadline, and a gateway's maintenance page may ask for hours.
func limitPause(answer http.Header) {
	const longest = int(answerTimeout / time.Second)
	if seconds, err := strconv.Atoi(answer.Get("Retry-After")); err == nil && seconds > longest {
		answer.Set("Retry-After", strconv.Itoa(longest))
	}
}

type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancellingBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
