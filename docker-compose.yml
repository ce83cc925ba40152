# Gryvia on one machine, with pretend GPUs. See docs/reference/compose.md.
#
#   docker compose up --wait
#   docker compose exec cluster gryvia submit -f examples/demo/job.yaml --wait --logs

name: gryvia

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: on-failure
  logging: {driver: json-file, options: {max-size: 10m, max-file: "2"}}

# Each of Gryvia's programs finds its own credentials, and no others, in /etc/gryvia.
x-program: &program
  <<: *confined
  image: gryvia:0.1.0
  pull_policy: never
  entrypoint: [sh, -c, '. /etc/gryvia/environment && exec "$$0"']
  tmpfs: [/tmp] # where the Kubernetes client unpacks the kubeconfig's CA
  environment:
    KUBECONFIG: /etc/gryvia/kubeconfig
    GRYVIA_HTTP_ADDRESS: 0.0.0.0:8080
    GRYVIA_TRAINER_ADDRESS: 0.0.0.0:8081 # only the checkpoint-guard listens there
    GRYVIA_IDENTITY: compose
    GRYVIA_ADMISSION_GATE: "true"
    GRYVIA_RDMA_RESOURCE: rdma/hca
    GRYVIA_MIN_RUN_SECONDS: "2"
    GRYVIA_RESERVE_GANG_AFTER_SECONDS: "2"
    GRYVIA_RESERVE_AFTER_SECONDS: "10"
  depends_on:
    nats: {condition: service_started}
  healthcheck:
    test:
      - CMD
      - python
      - -Sc
      - |
        from http.client import HTTPConnection
        (probe := HTTPConnection("127.0.0.1:8080")).request("GET", "/readyz")
        raise SystemExit(probe.getresponse().status != 200)
    <<: &timing {interval: 5s, timeout: 10s, start_period: 3m}

services:
  # etcd, Kubernetes and the nodes, which run pods as processes in this container.
  cluster:
    <<: *confined
    image: gryvia-cluster:0.1.0
    build: {context: ., target: cluster}
    pull_policy: never
    command: >-
      --published-api-port=${GRYVIA_API_PORT:-16443}
      --published-bus-port=${GRYVIA_BUS_PORT:-14222}
      ${GRYVIA_NODES:-2x8:A100-80G}
    # Docker's defaults forbid the user namespaces that give each pod its own volumes and address.
    security_opt:
      - no-new-privileges
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    init: true
    restart: "no"
    stop_grace_period: 1m
    working_dir: /workspace
    networks:
      default:
        aliases: [kubernetes.default.svc] # a name in the API server's certificate
    ports: ["127.0.0.1:${GRYVIA_API_PORT:-16443}:6443"]
    tmpfs: ["/tmp:exec"]
    volumes:
      - type: bind
        source: ${GRYVIA_WORKSPACE:-.}
        target: /workspace
        read_only: true
        bind: {create_host_path: false}
      - cluster:/var/lib/gryvia
      - bus-keeper:/var/lib/gryvia/local/handouts/bus-keeper
      - ai-operator:/var/lib/gryvia/local/handouts/ai-operator
      - quota-operator:/var/lib/gryvia/local/handouts/quota-operator
      - priority-controller:/var/lib/gryvia/local/handouts/priority-controller
      - checkpoint-guard:/var/lib/gryvia/local/handouts/checkpoint-guard
      - cost-meter:/var/lib/gryvia/local/handouts/cost-meter
    healthcheck:
      <<: *timing
      test: test -e /dev/shm/ready && kubectl get --raw /readyz

  bus-keeper:
    <<: *program
    build: {context: ., target: gryvia} # for the five services too
    entrypoint: [gryvia-bus-keeper]
    environment:
      KUBECONFIG: /etc/gryvia/kubeconfig
      GRYVIA_HTTP_ADDRESS: 127.0.0.1:8080
      GRYVIA_ACCOUNTS_FILE: /var/lib/gryvia/accounts.conf
      GRYVIA_NATS_PID_FILE: /var/lib/gryvia/nats.pid
    depends_on:
      cluster: {condition: service_healthy}
    volumes: ["bus-keeper:/etc/gryvia:ro", "nats:/var/lib/gryvia"]

  nats:
    <<: *confined
    image: nats:2.11-alpine
    command: [nats-server, --config, /etc/nats/nats.conf]
    user: 65532:65532
    pid: service:bus-keeper # which signals it when the accounts change
    depends_on:
      bus-keeper: {condition: service_healthy, restart: true}
    ports: ["127.0.0.1:${GRYVIA_BUS_PORT:-14222}:4222"]
    volumes: ["./deploy/compose/nats.conf:/etc/nats/nats.conf:ro", "nats:/data"]
    healthcheck:
      <<: *timing
      test: wget -qO- http://127.0.0.1:8222/healthz

  ai-operator:
    <<: *program
    command: [gryvia-ai-operator]
    volumes: ["ai-operator:/etc/gryvia:ro"]

  quota-operator:
    <<: *program
    command: [gryvia-quota-operator]
    volumes: ["quota-operator:/etc/gryvia:ro"]

  priority-controller:
    <<: *program
    command: [gryvia-priority-controller]
    volumes: ["priority-controller:/etc/gryvia:ro"]

  checkpoint-guard:
    <<: *program
    command: [gryvia-checkpoint-guard]
    volumes: ["checkpoint-guard:/etc/gryvia:ro"]

  cost-meter:
    <<: *program
    command: [gryvia-cost-meter]
    volumes: ["cost-meter:/etc/gryvia:ro"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:${GRYVIA_PROMETHEUS_PORT:-19090}:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/helm/gryvia/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *timing
      test: wget -qO- http://127.0.0.1:9090/-/ready

volumes:
  cluster:
  nats:
  prometheus:
  # Credentials, which `cluster` writes at each start.
  bus-keeper:
  ai-operator:
  quota-operator:
  priority-controller:
  checkpoint-guard:
  cost-meter:
