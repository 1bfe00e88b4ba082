package release

import (
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"
)

// certificateChart gives a server, and on request a client, certificates from one generated authority.
const certificateChart = `-- templates/all.yaml --
{{ $ca := genCAWithKey "ca" 1 (genPrivateKey "ecdsa") }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: bundle}, data: {ca: {{ b64enc $ca.Cert }} }}
{{ range compact (list "server" .Values.client) }}{{ $leaf := genSignedCertWithKey . nil (list .) 1 $ca (genPrivateKey "ecdsa") }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ . }} }
data:
  tls.crt: {{ b64enc $leaf.Cert }}
  tls.key: {{ b64enc $leaf.Key }}
  {{ if $.Values.storeCA }}ca.crt: {{ b64enc $ca.Cert }}{{ end }}
  {{ if $.Values.storeKey }}ca.key: {{ b64enc $ca.Key }}{{ end }}
{{ end }}`

func TestNewCertificateBesideAKeptAuthority(t *testing.T) {
	t.Parallel()
	for values, trusted := range map[string]bool{"storeCA=true,storeKey=true": true, "storeCA=true": false, "storeCA=false": false} {
		t.Run(values, func(t *testing.T) {
			b := newBench(t)
			path := b.writeChart(certificateChart)
			b.apply(chartInput(path, values))
			warnings := warningsOf(b.apply(chartInput(path, values, "client=client")).Plan)
			if strings.Contains(warnings, "signed by a new authority") == trusted {
				t.Errorf("the warnings are:\n%s", warnings)
			}
			bundleSigns := func(secret string) bool {
				return signs(parseCertificate(b.valueOf("ConfigMap/bundle", "data", "ca")), parseCertificate(b.valueOf(secret, "data", "tls.crt")))
			}
			if !bundleSigns("Secret/server") || bundleSigns("Secret/client") != trusted {
				t.Errorf("the bundle trusts the server: %t, the client: %t", bundleSigns("Secret/server"), bundleSigns("Secret/client"))
			}
			b.idle(chartInput(path, values, "client=client"))
		})
	}
}

func TestKeptCertificateThatNoLongerServes(t *testing.T) {
	t.Parallel()
	issue := func(names ...string) string {
		certificate, _, err := cert.GenerateSelfSignedCertKey("shop", nil, names)
		if err != nil {
			t.Fatal(err)
		}
		return string(certificate)
	}
	// It lasts a year.
	kept, renamed := issue(), issue("shop.example.com")
	for _, c := range []struct {
		fresh  string
		months int
		want   string
	}{{kept, 0, ""}, {"a password", 13, ""}, {renamed, 0, "it lacks a name"}, {kept, 11, "it expires on"}, {kept, 13, "it expired on"}} {
		if got := certificateFlaw(kept, c.fresh, time.Now().AddDate(0, c.months, 0)); !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("after %d months: got %q, want %q", c.months, got, c.want)
		}
	}
}
