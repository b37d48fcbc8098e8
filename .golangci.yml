version: "2"
run:
  build-tags: [interop, dist]
linters:
  default: standard
  enable: [depguard, errorlint, misspell, revive, unconvert]
  settings:
    depguard:
      # Each rule names the only packages that may import those which it denies. Tests may import anything.
      rules:
        test-helpers:
          files: ["!$test", "!**/test/internal/**"]
          deny:
            - pkg: github.com/leveretmq/leveret/leverettest
            - pkg: github.com/leveretmq/leveret/internal/rig
            - pkg: github.com/leveretmq/leveret/internal/simdisk
            - pkg: github.com/leveretmq/leveret/internal/simnet
        commands:
          files: ["!$test", "!**/main.go"]
          deny:
            - pkg: github.com/leveretmq/leveret/bench$
            - pkg: github.com/leveretmq/leveret/internal/check
            - pkg: github.com/leveretmq/leveret/internal/ctl
        node:
          files: ["!$test", "!**/main.go", "!**/leverettest/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/node
        settings:
          files: ["!$test", "!**/{leverettest,ctl,node}/*", "!**/test/internal/**"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/config
            - pkg: github.com/leveretmq/leveret/internal/control
        servers:
          files: ["!$test", "!**/node/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/api
            - pkg: github.com/leveretmq/leveret/internal/console
        admin:
          files: ["!$test", "!**/{leverettest,node,api}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/admin
        bridge:
          files: ["!$test", "!**/{node,api,admin}/*", "!**/internal/bridge/**"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/bridge
        cluster:
          files: ["!$test", "!**/{simcluster,check,ctl,node,api,admin}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/cluster
        front-ends:
          files: ["!$test", "!**/{simcluster,rig,node}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/amqp$
            - pkg: github.com/leveretmq/leveret/internal/openwire$
            - pkg: github.com/leveretmq/leveret/internal/stomp
        codec:
          files: ["!$test", "!**/openwire/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/openwire/codec
        network:
          files: ["!$test", "!**/{simcluster,rig,node,amqp,openwire,stomp,front}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/front
            - pkg: github.com/leveretmq/leveret/netio
        placement:
          files: ["!$test", "!**/{admin,check,cluster}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/placement
        quorum:
          files: ["!$test", "!**/placement/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/quorum
        remote:
          files: ["!$test", "!**/{cluster,placement}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/remote
        broker:
          files: ["!$test", "!**/{simcluster,rig,check,node,api,admin,bridge,cluster,placement,quorum,remote,amqp,openwire,stomp,front}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/broker
        queue:
          files: ["!$test", "!**/{simcluster,placement,quorum,remote,broker}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/queue
        policy:
          files: ["!$test", "!**/{node,api,admin,bridge,config,simcluster,placement,broker,queue}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/policy
        auth:
          files: ["!$test", "!**/{node,config,api,admin,bridge,rig,amqp,openwire,stomp,front,broker}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/auth
        catalog:
          files: ["!$test", "!**/{simcluster,rig,check,ctl,node,api,admin,bridge,cluster,amqp,openwire,stomp,placement,broker,policy,auth}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/catalog
        store:
          files: ["!$test", "!**/{simcluster,rig,check,node,placement,quorum,broker,queue}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/store
        consensus:
          files: ["!$test", "!**/{cluster,placement,quorum}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/consensus
        raft:
          files: ["!$test", "!**/consensus/*"]
          deny:
            - pkg: go.etcd.io/raft
        mesh:
          files: ["!$test", "!**/{simcluster,node,config,cluster}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/mesh
        resources:
          files: ["!$test", "!**/{node,config}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/resources
        faults:
          files: ["!$test", "!**/{leverettest,ctl,api,admin,broker}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/faults
        selector:
          files: ["!$test", "!**/{openwire,stomp,remote,broker,queue,policy,message}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/selector
        tablejson:
          files: ["!$test", "!**/{api,admin,spec}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal/tablejson
        router:
          files: ["!$test", "!**/broker/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/router
        index:
          files: ["!$test", "!**/{quorum,remote,broker,queue,store,message}/*"]
          deny:
            - pkg: github.com/leveretmq/leveret/index
        # These two rules are the other way round: they name the packages that may not.
        public:
          files: ["**/{netio,frame,router,segment,index}/*", "!$test"]
          deny:
            - pkg: github.com/leveretmq/leveret/internal
        leaves:
          files: ["**/{netio,frame,segment,index,textfile,version,clock,wire,tasks,buffers}/*", "!$test"]
          deny:
            - pkg: github.com/leveretmq/leveret
  exclusions:
    paths: [node_modules]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
