http:
  routers:
    api: {rule: "PathPrefix(`/api/`)", middlewares: [client], service: api}
  middlewares:
    client:
      rateLimit:
        average: {{.Scenario.Limit.Permits}}
        burst: {{.Scenario.Limit.Permits}}
        period: {{.Scenario.Limit.Period}}
        sourceCriterion:
          ipStrategy: {depth: 1}
        redis:
          endpoints: ["{{.Redis}}"]
          poolSize: {{.Scenario.Connections}}
  services:
    api:
      loadBalancer:
        servers: [{url: "http://{{.Upstream}}"}]
