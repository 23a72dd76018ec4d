version: "2"
run:
  build-tags: [conda]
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
  exclusions:
    presets: [std-error-handling]
issues:
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [mooring.dev]
