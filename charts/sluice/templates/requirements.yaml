{{- /* The rules that span values. This file renders nothing. */ -}}
{{- $values := .Values -}}
{{- $policy := include "sluice.policy" . | fromYaml -}}
{{- $main := get $policy.servers (include "sluice.mainServer" .) -}}
{{- $useRedis := "set redis.url, or redis.enabled=true for a small Redis of this chart's own" -}}

{{- if not $main.upstream -}}
  {{- fail "set upstream to the API's URL, as in --set upstream=http://api:8080" -}}
{{- end -}}

{{- if not (include "sluice.hasRedis" .) -}}
  {{- if $values.sidecar.enabled -}}
    {{- if not $values.sidecar.singleReplica -}}
      {{- fail (print "without Redis each Pod has its own limits, locks and cache: " $useRedis ", or sidecar.singleReplica=true if there is only ever one Pod") -}}
    {{- end -}}
  {{- else if gt (int (ternary $values.autoscaling.maxReplicas $values.replicaCount $values.autoscaling.enabled)) 1 -}}
    {{- fail (print "several replicas on the memory store would each have their own limits, locks and cache: " $useRedis) -}}
  {{- end -}}
  {{- if or $values.redis.password $values.redis.existingSecret -}}
    {{- fail "a Redis password is set, but no Redis: set redis.url, or redis.urlKey if the Secret has the whole URL" -}}
  {{- end -}}
{{- end -}}

{{- if and $values.redis.enabled (or $values.redis.url $values.redis.urlKey) -}}
  {{- fail "set redis.enabled or an outside Redis, not both" -}}
{{- end -}}
{{- if and $values.redis.urlKey (not $values.redis.existingSecret) -}}
  {{- fail "redis.urlKey needs redis.existingSecret" -}}
{{- end -}}

{{- $url := $policy.redis.url | default "" -}}
{{- range list (regexFind "://[^/]*:[^/]*@" $url) $policy.redis.password ($policy.redis.sentinel).password $policy.admin.token -}}
  {{- if and . (not (contains "${" (toString .))) -}}
    {{- fail "a password or token would end up in the ConfigMap: use redis.password, admin.token or an existingSecret" -}}
  {{- end -}}
{{- end -}}
{{- if ne $policy.admin.listen (printf ":%d" (int $values.admin.port)) -}}
  {{- fail "the probes need the admin listener on the Pod's address: set admin.port instead of policy.admin.listen" -}}
{{- end -}}
{{- range $name, $server := $policy.servers -}}
  {{- if hasSuffix $policy.admin.listen (toString $server.listen) -}}
    {{- fail (printf "server %s and the admin listener have the same port: change admin.port" $name) -}}
  {{- end -}}
{{- end -}}

{{- if and $values.ingress.enabled (not $main.trusted_proxies) -}}
  {{- fail "behind an Ingress every client would have the controller's address: list its addresses in trustedProxies" -}}
{{- end -}}
{{- if and $values.sidecar.enabled (or $values.ingress.enabled $values.autoscaling.enabled $values.podDisruptionBudget.enabled $values.networkPolicy.enabled) -}}
  {{- fail "with sidecar.enabled, the Ingress, autoscaler, disruption budget and NetworkPolicy are your own chart's" -}}
{{- end -}}
