rounds: 3
duration: 10s          # a setting here is for every load that takes it
loads:
  - latency
  - name: orders
    load: durable
    publishers: 4
    rate: 20000
    queue-type: quorum
    queue-arg:
      x-max-length: 1000000
  - name: prices
    load: fanout
    queues: 20
    unbatched: true
