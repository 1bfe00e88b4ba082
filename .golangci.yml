version: "2"

run:
  tests: true
  timeout: 45m

linters:
  default: none
  enable:
    - depguard
    - errcheck
    - errorlint
    - forbidigo
    - govet
    - ineffassign
    - misspell
    - revive
    - staticcheck
    - unconvert
    - unused
  settings:
    errcheck:
      # Reports go to a terminal or a buffer, where a failed write has no remedy.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      analyze-types: true
      forbid:
        # An exception says in its nolint comment why nothing of the user's is lost.
        - pattern: '^(cluster\.Client|\w+\.\w*(Interface|Expansion)|rest\.RESTClient)\.(Delete|DeleteCollection|Evict\w*)$'
          pkg: '^(k8s\.io/client-go/(dynamic|metadata|rest|kubernetes)|github\.com/berth-k8s/berth/internal/cluster)'
          msg: only remove.Delete deletes, and only what removal.Decide allows
        - pattern: '^(http\.MethodDelete|\w+\.Eviction)$'
          pkg: '^(net/http|k8s\.io/api/policy/)'
          msg: only remove.Delete deletes, and only what removal.Decide allows
    depguard:
      # Imports point down the table in docs/architecture.md. Each rule names a layer, and the
      # layers that may import it, so a new package may import none until it has its place.
      rules:
        cli:
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/{cli,demo,bench}/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/cli, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/demo, desc: imports point down}
        report:
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/{cli,demo,bench,report}/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/report, desc: imports point down}
        project:
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/{cli,demo,bench,report,project,saved,drain,audit}/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/project, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/saved, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/drain, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/audit, desc: imports point down}
        release:
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/{cli,demo,bench,report,project,saved,drain,audit,release}/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/release, desc: imports point down}
        within-release:
          files: ["**/internal/release/{execute,plan,status,helm,owner,remove,record}/**", "!$test"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/release$, desc: imports point down}
        below-execute:
          files: ["**/internal/release/{plan,status,helm,owner,remove,record}/**", "!$test"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/release/execute, desc: imports point down}
        below-plan:
          files: ["**/internal/release/{status,helm,owner,remove,record}/**", "!$test"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/release/plan, desc: imports point down}
        rollout:
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/{cli,demo,bench,report,project,saved,drain,audit,release,preflight,rollout,relabel}/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/preflight, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/rollout, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/relabel, desc: imports point down}
        gate:
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/{cli,demo,bench,report,project,saved,drain,audit,release,preflight,rollout,relabel,gate}/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/gate, desc: imports point down}
        cluster:
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/{cli,demo,bench,report,project,saved,drain,audit,release,preflight,rollout,relabel,gate,cluster}/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/cluster, desc: imports point down}
        decisions:
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/{cli,demo,bench,report,project,saved,drain,audit,release,preflight,rollout,relabel,gate,cluster,forecast,check,removal,readiness,diff,order,batch,nodelabel}/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/forecast, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/check, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/removal, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/readiness, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/diff, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/order, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/batch, desc: imports point down}
            - {pkg: github.com/berth-k8s/berth/internal/nodelabel, desc: imports point down}
        source:
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/{cli,demo,bench,report,project,saved,drain,audit,release,preflight,rollout,relabel,gate,cluster,forecast,check,removal,readiness,diff,order,batch,nodelabel,source}/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/source, desc: imports point down}
        report-only-draws:
          files: ["**/internal/report/**", "!$test"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/project, desc: report draws results only}
            - {pkg: github.com/berth-k8s/berth/internal/release, desc: report draws results only}
            - {pkg: github.com/berth-k8s/berth/internal/drain, desc: report draws results only}
            - {pkg: github.com/berth-k8s/berth/internal/audit, desc: report draws results only}
            - {pkg: github.com/berth-k8s/berth/internal/cluster, desc: report draws results only}
            - {pkg: github.com/berth-k8s/berth/internal/forecast, desc: report draws results only}
            - {pkg: github.com/berth-k8s/berth/internal/source, desc: report draws results only}
        embedded-cluster:
          files: ["$all", "!$test", "!**/cmd/berth-sandbox/**", "!**/internal/controlplane/**"]
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/controlplane, desc: it would double the size of berth}
        no-network:
          files: ["**/internal/{report,audit,forecast,check,removal,readiness,diff,order,batch,nodelabel,result,manifest,snapshot,mask,progress}/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go/rest, desc: this package works on values}
            - {pkg: k8s.io/client-go/dynamic, desc: this package works on values}
            - {pkg: k8s.io/client-go/tools/clientcmd, desc: this package works on values}
  exclusions:
    rules:
      - {linters: [forbidigo], path: '_test\.go$|internal/(controlplane|sandboxtest|bench)/'}
      # finding.Position.String() says what it prints, and finding.String() does not.
      - {linters: [staticcheck], text: QF1008}

formatters:
  enable:
    - gci
    - gofmt
  settings:
    gci:
      sections: [standard, default, localmodule]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
