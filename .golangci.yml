version: "2"
run:
  build-tags: [interop, dist]
linters:
  default: standard
  enable: [depguard, errorlint, misspell, revive, unconvert]
  settings:
    depguard:
      rules:
        leaves:
          files: ["**/netio/*.go", "**/frame/*.go", "**/router/*.go", "**/segment/*.go", "**/index/*.go", "!$test"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal
              desc: the top-level packages stand alone
        core:
          files: ["**/internal/broker/*.go", "**/internal/store/*.go", "**/internal/catalog/*.go", "!$test"]
          deny:
            - pkg: github.com/leveretmq/leveret/netio
              desc: the core knows no network
            - pkg: github.com/leveretmq/leveret/internal/amqp
              desc: the core knows no front end
            - pkg: github.com/leveretmq/leveret/internal/openwire
              desc: the core knows no front end
            - pkg: github.com/leveretmq/leveret/internal/stomp
              desc: the core knows no front end
            - pkg: github.com/leveretmq/leveret/internal/front
              desc: the core knows no front end
            - pkg: github.com/leveretmq/leveret/internal/admin
              desc: the core knows no front end
            - pkg: github.com/leveretmq/leveret/internal/api
              desc: the core knows no front end
            - pkg: github.com/leveretmq/leveret/internal/node
              desc: only the node knows all the others
  exclusions:
    paths: [node_modules]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
