# Three nodes on one host, at 127.0.0.1:7400, 7401 and 7402. They have no keys
# and no TLS, so their ports are published on loopback alone. Docker before 28
# still lets hosts on the same network reach such ports. See docs/deploy.md.

x-node: &node
  build:
    context: .
    args:
      BUILDER: ${PICKET_BUILDER:-golang:1.26}
      VERSION: ${PICKET_VERSION:-}
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Nodes look up only each other. Without this, Docker would ask the host's
  # resolver for the name of a node that is down.
  dns: 127.0.0.1

x-settings: &settings
  PICKET_LISTEN: 0.0.0.0:7400
  PICKET_PEERS: n1=n1:7400,n2=n2:7400,n3=n3:7400
  PICKET_INSECURE: "true"

services:
  n1:
    <<: *node
    environment: {<<: *settings, PICKET_NAME: n1}
    ports: ["127.0.0.1:${PICKET_N1_PORT:-7400}:7400"]
    volumes: ["n1:/data"]
  n2:
    <<: *node
    environment: {<<: *settings, PICKET_NAME: n2}
    ports: ["127.0.0.1:${PICKET_N2_PORT:-7401}:7400"]
    volumes: ["n2:/data"]
  n3:
    <<: *node
    environment: {<<: *settings, PICKET_NAME: n3}
    ports: ["127.0.0.1:${PICKET_N3_PORT:-7402}:7400"]
    volumes: ["n3:/data"]

volumes:
  n1:
  n2:
  n3:
