{{/* "true" if replicas share a Redis. */}}
{{- define "sluice.hasRedis" -}}
{{- $own := .Values.policy.redis | default dict -}}
{{- if or .Values.redis.enabled .Values.redis.url .Values.redis.urlKey $own.sentinel $own.cluster (ne ($own.url | default "memory") "memory") }}true{{ end -}}
{{- end }}

{{/* The server that the Service's main port leads to, and that upstream, routes and tls describe. */}}
{{- define "sluice.mainServer" -}}
{{- $servers := .Values.policy.servers | default dict -}}
{{- if or (empty $servers) (hasKey $servers "api") }}api{{ else }}{{ keys $servers | sortAlpha | first }}{{ end -}}
{{- end }}

{{/* The whole policy: what the values imply, under what .Values.policy says. */}}
{{- define "sluice.policy" -}}
{{- $values := .Values -}}
{{- $server := dict "listen" (printf ":%d" (int $values.containerPort)) "trusted_proxies" $values.trustedProxies -}}
{{- with $values.upstream }}{{ $_ := set $server "upstream" . }}{{ end -}}
{{- with $values.routes }}{{ $_ := set $server "routes" . }}{{ end -}}
{{- if $values.tls.existingSecret -}}
  {{- $_ := set $server "tls" (dict "cert" "/etc/sluice-tls/tls.crt" "key" "/etc/sluice-tls/tls.key") -}}
{{- end -}}

{{- $redis := dict -}}
{{- if $values.redis.enabled -}}
  {{- $_ := set $redis "url" (printf "redis://%s-redis:6379" (include "sluice.fullname" .)) -}}
{{- else if $values.redis.urlKey -}}
  {{- $_ := set $redis "url" "${REDIS_URL}" -}}
{{- else if $values.redis.url -}}
  {{- $_ := set $redis "url" $values.redis.url -}}
{{- end -}}
{{- if include "sluice.redisPasswordRef" . }}{{ $_ := set $redis "password" "${REDIS_PASSWORD}" }}{{ end -}}

{{- /* On its own, Sluice serves on while its endpoint is withdrawn. A sidecar stops after the app, which has waited already. */ -}}
{{- $implied := dict
  "servers" (dict (include "sluice.mainServer" .) $server)
  "redis" $redis
  "admin" (dict "listen" (printf ":%d" (int $values.admin.port)) "token" "${SLUICE_ADMIN_TOKEN}")
  "shutdown" (dict "delay" (ternary "0s" "5s" $values.sidecar.enabled) "timeout" "20s") -}}
{{- mergeOverwrite (deepCopy $implied) (deepCopy $values.policy) | toYaml -}}
{{- end }}

{{/* The port of each server that other Pods can reach, by name. */}}
{{- define "sluice.ports" -}}
{{- range $name, $server := (include "sluice.policy" . | fromYaml).servers }}
{{- $listen := required (printf "policy.servers.%s needs listen" $name) $server.listen }}
{{- if not (regexMatch `^(127\.|localhost:|\[::1\])` $listen) }}
{{ $name | quote }}: {{ regexFind "[0-9]+$" $listen | required (printf "policy.servers.%s.listen must end in a port number" $name) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Restarts the Pods for the changes that a reload cannot make, and for no others. */}}
{{- define "sluice.podAnnotations" -}}
{{- $policy := include "sluice.policy" . | fromYaml -}}
{{- $fixed := list (omit $policy.redis "on_failure") $policy.memory ($policy.log | default dict).format (include "sluice.secrets" .) -}}
{{- range $name, $server := $policy.servers }}{{ $fixed = append $fixed (list $name $server.listen $server.max_header) }}{{ end -}}
sluice/restart-checksum: {{ toJson $fixed | sha256sum | quote }}
{{- end }}
