package check

import "testing"

func TestPathIn(t *testing.T) {
	o := parse(t, web(`nodeSelector: {example.com/pool: a}, containers: [{name: a, image: a}, {name: b, image: b,
  ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}], volumeMounts: [{name: v, mountPath: /etc/app.d}]}]`))[0]
	const pod = "spec.template.spec."
	for field, want := range map[string]string{
		`containers[name="b"].image`:                                 "containers[1].image",
		`containers[1].image`:                                        "containers[1].image",
		`containers[name=b].ports[containerPort=53,protocol="TCP"]`:  "containers[1].ports[1]",
		`containers[name=b].volumeMounts[mountPath=/etc/app.d].name`: "containers[1].volumeMounts[0].name",
		`containers[name=gone].image`:                                "containers",
		`nodeSelector.example.com/pool`:                              "nodeSelector[example.com/pool]",
	} {
		if got := PathIn(o, "."+pod+field).String(); got != pod+want {
			t.Errorf("%s: got %s, want %s", field, got, pod+want)
		}
	}
}
