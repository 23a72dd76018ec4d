version: "2"
run:
  build-tags: [conda, live, interop]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [cancelled]
    depguard:
      rules:
        sdks-stay-in-providers:
          files: ["!**/pkg/cloud/aws/**", "!**/pkg/cloud/gcp/**", "!**/test/contract/**"]
          deny:
            - {pkg: github.com/aws, desc: only pkg/cloud/aws imports the AWS SDK}
            - {pkg: google.golang.org/api, desc: only pkg/cloud/gcp imports Google's client}
        simulator-stays-out-of-the-product:
          files: ["!$test", "!**/test/**", "!**/pkg/sandbox/**", "!**/cmd/mooring-sandbox/**"]
          deny:
            - {pkg: mooring.dev/mooring/pkg/simulator, desc: never linked into the product}
            - {pkg: mooring.dev/mooring/pkg/sandbox, desc: never linked into the product}
        controllers-never-call-each-other:
          files: ["**/pkg/controller/**"]
          list-mode: lax
          deny:
            - {pkg: mooring.dev/mooring/pkg/controller/, desc: controllers cooperate through API objects}
            - {pkg: mooring.dev/mooring/pkg/app, desc: imports point away from the wiring}
            - {pkg: mooring.dev/mooring/pkg/cloud/, desc: controllers know a cloud by its interfaces}
          allow:
            - mooring.dev/mooring/pkg/controller/cycle/internal
            - mooring.dev/mooring/pkg/controller/dns/internal
            - mooring.dev/mooring/pkg/controller/drift/internal
            - mooring.dev/mooring/pkg/controller/podcidr/internal
        shared-code-knows-no-controller:
          files: ["${base-path}/internal/**", "!**/internal/test/**", "**/pkg/cloud/**", "**/pkg/apis/**", "**/pkg/leaderelection/**"]
          deny:
            - {pkg: mooring.dev/mooring/pkg/controller, desc: imports point away from the controllers}
            - {pkg: mooring.dev/mooring/pkg/app, desc: imports point away from the wiring}
        the-bottom-layer-stands-alone:
          files: ["**/pkg/cloud/**", "**/pkg/apis/**"]
          deny:
            - {pkg: mooring.dev/mooring/internal, desc: imports point towards this package}
  exclusions:
    presets: [std-error-handling]
issues:
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [mooring.dev]
