VERSION ?= $(shell git describe --tags --dirty 2>/dev/null || echo v0.0.0-dev+$$(git rev-parse --short HEAD 2>/dev/null || echo unknown))
LDFLAGS := -s -w -X k8s.io/component-base/version.gitVersion=$(VERSION)
# gRPC's tracing, which Google's client brings along, keeps the linker from dropping unused methods.
TAGS := grpcnotrace

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

PROMTOOL_VERSION := v0.316.0
PROMTOOL := bin/tools/promtool-$(PROMTOOL_VERSION)/promtool

# The cloud that the demo and the sandbox simulate, and that live runs on: aws or gcp.
CLOUD ?= aws
# Which benchmarks to run, as a regular expression.
BENCH ?= .

# The seeds that campaign and soak run. SEEDS is their number.
FIRST_SEED ?= 1

.PHONY: dist build demo sandbox unit test campaign soak live interop bench lint generate verify

build:
	go build -tags $(TAGS) -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

# The source of the last commit, and the chart.
dist:
	mkdir -p dist
	git archive --prefix mooring-$(VERSION)/ -o dist/mooring-$(VERSION).tar.gz HEAD
	hack/helm.sh package deploy/chart --app-version $(subst +,-,$(VERSION)) --destination dist

demo: build
	bin/mooring-sandbox --demo --cloud $(CLOUD)

sandbox: build
	bin/mooring-sandbox --cloud $(CLOUD)

# These start a control plane, or are a fault campaign.
SLOW := ./test/bench ./test/campaign ./test/contract ./test/e2e ./test/virtual
UNIT = $(filter-out $(SLOW:./%=mooring.dev/mooring/%),$(shell go list ./...))

unit:
	go test -race $(UNIT)
	go test ./test/virtual
	go test -race ./test/contract

# One package at a time: each end-to-end package runs its own control planes.
# Uncached, because Go does not know of the programs that those tests build.
# The race detector slows the campaign in virtual time tenfold, so most of its seeds run without it.
test: $(PROMTOOL)
	$(PROMTOOL) test rules deploy/monitoring/alerts_test.yaml
	@command -v micromamba >/dev/null || echo "micromamba is missing: the tests leave out moto and Prometheus."
	go test -race $(UNIT)
	go test -race -count 1 -p 1 -parallel 3 -timeout 40m $$(command -v micromamba >/dev/null && echo -tags conda) $(SLOW)
	go test -count 1 ./test/virtual -seeds 200 -planted-bugs

campaign:
	go test -count 1 -run TestCampaign -timeout 0 ./test/virtual -seeds $(or $(SEEDS),10000) -first-seed $(FIRST_SEED)

soak:
	go test -v -count 1 -run Campaign -parallel 4 -timeout 0 ./test/campaign -seeds $(or $(SEEDS),200) -first-seed $(FIRST_SEED)

# The only target that reaches a real cloud. It is built first, because go test gives a test no terminal to ask on.
live:
	go test -c -tags live -o bin/live ./test/contract
	bin/live -test.run '^TestLive$$' -cloud '$(CLOUD)' -region '$(REGION)' -instances '$(INSTANCES)' -addresses '$(ADDRESSES)'

interop:
	go test -v -count 1 -parallel 4 -timeout 30m -tags interop ./test/interop

bench:
	go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 3h -p 1 ./...

lint: $(GOLANGCI_LINT)
	go vet -tags conda,live,interop ./...
	$(GOLANGCI_LINT) run

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(dir $@)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

# Service discovery would bring in the SDK of every cloud.
$(PROMTOOL):
	GOBIN=$(abspath $(dir $@)) go install -tags remove_all_sd github.com/prometheus/prometheus/cmd/promtool@$(PROMTOOL_VERSION)

generate:
	hack/update-codegen.sh
	hack/update-manifests.sh
	go run ./hack/reference

verify:
	hack/verify-generated.sh
	hack/verify-release.sh
	go mod tidy -diff
