# NOT RUN: the part of Parca's configuration that scrapes ringprofd.
scrape_configs:
  - job_name: memcached
    scrape_interval: 15s
    params:
      target: [memcached]
    authorization:
      credentials_file: /etc/parca/http.token
    static_configs:
      - targets: ["127.0.0.1:9464"]
    profiling_config:
      pprof_config:
        wall: {enabled: true, path: /debug/pprof/wall, delta: true}
        process_cpu: {enabled: true, path: /debug/pprof/profile, delta: true}
        block: {enabled: true}
        memory: {enabled: true}
        goroutine: {enabled: false}
        mutex: {enabled: false}
