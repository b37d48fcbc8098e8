#!/bin/sh
# Builds a release into a directory: dist.sh DIR OS/ARCH... Run it from the module's root.
set -eu

nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.46.0
mkdir -p "$1"
dist=$(cd "$1" && pwd)
shift
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -f "$dist"/leveret[-_]* "$dist/SHA256SUMS"

# The same commit then gives the same bytes.
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export SOURCE_DATE_EPOCH CGO_ENABLED=0

build() { go build -trimpath -buildvcs=true -ldflags '-s -w' -o "$1" .; }

# The packages take their files from the stage. Completions come from a binary that runs here.
cp packaging/* "$stage"
build "$stage/leveret"
for shell in bash zsh fish; do
	"$stage/leveret" completion $shell >"$stage/leveret.$shell"
done
mkdir "$stage/rabbitmq.bash"
for name in rabbitmqctl rabbitmq-diagnostics rabbitmq-plugins rabbitmq-queues; do
	ln -s leveret "$stage/$name"
	"$stage/$name" completion bash >"$stage/rabbitmq.bash/$name"
done
# A tilde sorts a pre-release before its release.
VERSION=$(go version -m "$stage/leveret" | awk '$1 == "mod" { print substr($3, 2) }' | tr - '~')
export VERSION
GOBIN=$stage go install $nfpm

for platform; do
	os=${platform%/*} arch=${platform#*/}
	binary=$dist/leveret-$os-$arch
	(export GOOS="$os" GOARCH="$arch" && build "$stage/leveret")
	cp "$stage/leveret" "$binary"
	if [ "$os" = linux ]; then
		(cd "$stage" && ARCH=$arch ./nfpm package --config leveret.yaml --packager deb --target "$dist")
	fi
done
(cd "$stage" && ./nfpm package --config leveret-rabbitmq.yaml --packager deb --target "$dist")

cd "$dist"
{ sha256sum leveret[-_]* 2>/dev/null || shasum -a 256 leveret[-_]*; } >SHA256SUMS
cat SHA256SUMS
