# Adds the Redis protocol to the three nodes of docker-compose.yml, at
# 127.0.0.1:6379, 6380 and 6381. Sentinel clients are given those addresses, so
# they must run on the host. See docs/deploy.md.

services:
  n1:
    environment:
      PICKET_REDIS_LISTEN: 0.0.0.0:6379
      PICKET_REDIS_ADVERTISE: 127.0.0.1:6379
    ports: ["127.0.0.1:6379:6379"]
  n2:
    environment:
      PICKET_REDIS_LISTEN: 0.0.0.0:6379
      PICKET_REDIS_ADVERTISE: 127.0.0.1:6380
    ports: ["127.0.0.1:6380:6379"]
  n3:
    environment:
      PICKET_REDIS_LISTEN: 0.0.0.0:6379
      PICKET_REDIS_ADVERTISE: 127.0.0.1:6381
    ports: ["127.0.0.1:6381:6379"]
