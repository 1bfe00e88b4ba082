package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/berth-k8s/berth/internal/cli/app"
	"github.com/berth-k8s/berth/internal/gate"
)

// addGates registers what the commands that try or run gates have.
func (f *releaseFlags) addGates(cmd *cobra.Command) {
	defer app.UnderHeading(cmd, app.BatchHeading)()
	cmd.Flags().Var(app.Value{Kind: "url", Parse: func(address string) (err error) {
		f.options.Prometheus, err = prometheusAt(address)
		return err
	}}, "prometheus", "send the gates' queries here, with $"+gate.TokenVariable+" and $"+gate.HeaderVariable)
	cmd.Flags().BoolVar(&f.options.Batches.SkipGates, "skip-gates", false, "pass every gate unjudged; history records it")
}

func prometheusAt(address string) (gate.Endpoint, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return gate.Endpoint{}, errors.New("it must start with http:// or https://, as in https://metrics.example/prometheus")
	}
	var lines []string
	if token := strings.TrimSpace(os.Getenv(gate.TokenVariable)); token != "" {
		lines = append(lines, "Authorization: Bearer "+token)
	}
	for line := range strings.Lines(os.Getenv(gate.HeaderVariable)) {
		if strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
	}
	endpoint := gate.Endpoint{URL: parsed, Header: http.Header{}}
	for _, line := range lines {
		name, value, found := strings.Cut(strings.TrimSpace(line), ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return gate.Endpoint{}, fmt.Errorf("$%s must be one line, and each line of $%s must be NAME: VALUE", gate.TokenVariable, gate.HeaderVariable)
		}
		endpoint.Header.Set(name, strings.TrimSpace(value))
	}
	return endpoint, nil
}
