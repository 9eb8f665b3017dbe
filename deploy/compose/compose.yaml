# The server on the CPU, with Prometheus and Grafana. Every port is on loopback only.
#   docker compose up --build                                        http://127.0.0.1:3000
#   docker compose --profile load up --build                         with an hour of light load
#   docker compose -f compose.yaml -f compose.gpu.yaml up --build    on a GPU
# Add -f compose.data.yaml to serve the files in $GPUREDUCE_DATA_DIR.
# Add -f compose.callers.yaml to require the tokens of named callers.
# Add -f compose.socket.yaml for a Unix socket, with shared memory.
# Accumulators are kept in a volume, or at the postgresql:// address in $GPUREDUCE_ACCUMULATOR_DB.
name: gpureduce

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The image says "all", which hands over every GPU on a host whose default runtime is NVIDIA's.
x-no-gpu: &no-gpu
  NVIDIA_VISIBLE_DEVICES: void

x-load: &load
  <<: *confined
  profiles: [load]
  image: gpureduce:local
  pull_policy: never
  read_only: true
  entrypoint: [gpureduce, bench]
  environment:
    <<: *no-gpu
    GPUREDUCE_SERVER: server:50051
  healthcheck:
    disable: true
  depends_on:
    server: {condition: service_healthy}

services:
  server:
    <<: *confined
    image: gpureduce:local
    pull_policy: build
    build:
      context: ../..
      args:
        # Passed on if it is set in your shell. One architecture builds much sooner.
        - GPUREDUCE_CUDA_ARCHS
    environment:
      <<: *no-gpu
      GPUREDUCE_BACKEND: cpu
      GPUREDUCE_MAX_DATASET_BYTES: ${GPUREDUCE_MAX_DATASET_BYTES:-4GiB}
      GPUREDUCE_ACCUMULATOR_DB: ${GPUREDUCE_ACCUMULATOR_DB-/var/lib/gpureduce/accumulators.db}
    volumes:
      - accumulators:/var/lib/gpureduce
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:9464:9464"]
    read_only: true
    restart: unless-stopped
    # Longer than the server's --shutdown-grace.
    stop_grace_period: 30s

  prometheus:
    <<: *confined
    image: docker.io/prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../helm/gpureduce/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    <<: *confined
    image: docker.io/grafana/grafana:12.3.1
    environment:
      # Anyone on this host may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/gpureduce.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../helm/gpureduce/files/dashboard.json:/etc/grafana/dashboards/gpureduce.json:ro
    depends_on: [prometheus]
    restart: unless-stopped

  load-small:
    <<: *load
    command: [--concurrency, "4", --rate, "200", --values, "1024", --duration, 3600s]

  load-large:
    <<: *load
    command: [--stream, --concurrency, "1", --rate, "2", --values, "4000000", --duration, 3600s]

volumes:
  accumulators:
  prometheus:
