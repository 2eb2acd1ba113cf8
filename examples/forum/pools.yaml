# Edits apply within a second.
corepool:
  application: forum
  executors:
    # Each worker has a connection, so this pool has a ceiling. It finds how many of them help.
    - thread-pool-id: database
      adaptive: true
      maximum-pool-size: 8
      queue-capacity: 1000
    # Each hash takes a core and 19 MiB. With no size, the pool runs about one for each core.
    - thread-pool-id: passwords
      queue-capacity: 32
    # A batch is meant to fill its pool.
    - thread-pool-id: archive
      maximum-pool-size: 4
      alarm: { enable: false }
  web:
    maximum-pool-size: 200
