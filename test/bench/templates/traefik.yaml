global:
  checkNewVersion: false
  sendAnonymousUsage: false
log: {level: ERROR, format: json}
entryPoints:
  api:
    address: {{.Proxy}}
    forwardedHeaders: {trustedIPs: [127.0.0.0/8]}
providers:
  file: {filename: traefik-routes.yaml, watch: false}
serversTransport:
  maxIdleConnsPerHost: {{.Scenario.Connections}}
experimental:
  fastProxy: {}
