# The race detector needs a C compiler. Without one, the tests run without it.
RACE := $(shell command -v "$$(go env CC)" >/dev/null && [ "$$(go env CGO_ENABLED)" = 1 ] && echo -race)
# Debugger tables take compile time, and go test leaves them out of its binaries anyway.
TESTFLAGS := $(RACE) -gcflags=all=-dwarf=false
LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
QUICK_SUITES := ./test/conformance ./test/model ./test/simulation ./test/simcluster ./test/schedules ./test/api ./test/style
FUZZTIME ?= 1m
SCHEDULES ?= 10000
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: build dist dist-test test test-quick schedules mutations lint interop bench compare fuzz console console-test

build:
	CGO_ENABLED=0 go build -trimpath -o leveret .

dist:
	packaging/dist.sh dist $(PLATFORMS)

# Installs the last commit outside the checkout, in each way that a user can.
dist-test:
	go test -tags dist -count=1 -timeout 20m ./test/install

# Building first spares the packages that run the binary from each compiling it at once,
# and gives the compiler a larger heap than the tests should have.
# The linter does the vetting. The race detector would idle for a second after each package.
test:
	GOGC=400 go build -buildvcs=false -o /dev/null .
	GOGC=400 go build -buildvcs=false $(TESTFLAGS) ./...
	GORACE=atexit_sleep_ms=0 go test $(TESTFLAGS) -vet=off ./...

# Every unit test, and the suites that show the most for their time. The load generator's own runs are left out.
# Most of these tests wait for timers, so more of them run at once than there are cores.
test-quick:
	go test -vet=off -p 4 -parallel 16 $$(go list ./... | grep -v -e /test/ -e '/bench$$') $(QUICK_SUITES)

# Seeded schedules of faults in whole clusters, on every core. The first run compiles a changed runtime, which takes a minute or two.
schedules:
	go run ./test/schedules/exact -schedules $(SCHEDULES)

# Takes some fixes out of the broker, one at a time, and fails unless a schedule then does.
mutations:
	go run ./test/schedules/exact -mutations -schedules 10000

# No test runs on macOS, so this checks that it builds.
lint:
	go run $(LINT) run
	GOOS=darwin CGO_ENABLED=0 go build -o /dev/null .

# Real clients from their registries: needs a JDK, Maven, Python and Node.
interop:
	go test -tags interop -count=1 -timeout 20m ./test/interop/...

bench:
	go test -run '^$$' -bench . -benchmem ./...

# Times every feature beside the peers that ARGS names: see docs/bench.md.
compare: build
	go run ./bench/compare $(ARGS)

fuzz:
	for package in $$(grep -rl --include='*_test.go' '^func Fuzz' fuzz internal | xargs -n1 dirname | sort -u); do \
		for target in $$(go test -list '^Fuzz' ./$$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) ./$$package || exit 1; \
		done; \
	done

# The console's bundle is committed, so only these two targets need Node. The tests also need Chromium.
console: internal/console/web/node_modules
	cd internal/console/web && npm run build

console-test: build internal/console/web/node_modules test/console/node_modules
	cd internal/console/web && npm run check
	cd test/console && npm test

%/node_modules: %/package-lock.json
	cd $* && npm ci
