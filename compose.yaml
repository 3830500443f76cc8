# Two replicas on one volume, behind a proxy:  NEARKIN_API_KEY=... docker compose up --build
# With a Dask cluster too:  add NEARKIN_DASK_SCHEDULER=tcp://scheduler:8786 and --profile dask
x-container: &container
  build:
    context: .
    args: {EXTRAS: "[dask]"}
  volumes:
    - data:/data
  read_only: true
  mem_limit: 4g # a replica or worker sizes its budget by this, not by the whole machine
  cap_drop: [ALL]
  restart: unless-stopped

x-replica: &replica
  <<: *container
  environment:
    NEARKIN_API_KEY: ${NEARKIN_API_KEY:?choose a key for callers to send}
    NEARKIN_DASK_SCHEDULER: ${NEARKIN_DASK_SCHEDULER:-}
  networks: [default, dask]
  stop_grace_period: 30s

x-dask: &dask
  <<: *container
  profiles: [dask]
  networks: [dask]
  healthcheck: {disable: true}

services:
  nearkin-1: *replica
  nearkin-2: *replica
  proxy:
    image: nginx:1.28-alpine
    ports:
      - 127.0.0.1:8000:8000
    configs:
      - source: proxy
        target: /etc/nginx/conf.d/default.conf
    depends_on:
      nearkin-1: {condition: service_healthy}
      nearkin-2: {condition: service_healthy}
    restart: unless-stopped
  scheduler:
    <<: *dask
    entrypoint: [dask, scheduler, --no-dashboard]
  worker:
    <<: *dask
    # 0.9 is a share of mem_limit. Left to itself, Dask would divide that by the host's cores.
    entrypoint:
      [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, "0.9", --no-dashboard]
    scale: 2

networks:
  dask:
    internal: true # Dask runs the code of anyone who can reach it

volumes:
  data:

configs:
  proxy:
    content: |
      upstream nearkin {
        zone nearkin 64k;
        least_conn;
        resolver 127.0.0.11 valid=5s;  # Docker's own, since a new container has a new address
        server nearkin-1:8000 resolve;
        server nearkin-2:8000 resolve;
        keepalive 32;
      }
      server {
        listen 8000;
        access_log off;                # Nearkin logs each request, and without its query
        client_max_body_size 0;        # Nearkin has its own limit, and explains it
        location / {
          proxy_pass http://nearkin;
          proxy_http_version 1.1;
          proxy_set_header Connection "";
          proxy_set_header Host $$http_host;
          proxy_request_buffering off;
          proxy_connect_timeout 2s;
          proxy_read_timeout 1h;
        }
      }
