{{/* The data of the chart's own Secret. What is generated is kept over upgrades, and is the same in every template. */}}
{{- define "sluice.secrets" -}}
{{- if not (hasKey . "sluiceSecrets") -}}
  {{- $stored := (lookup "v1" "Secret" .Release.Namespace (include "sluice.fullname" .)).data | default dict -}}
  {{- $wanted := dict -}}
  {{- if not .Values.admin.existingSecret }}{{ $_ := set $wanted "admin-token" .Values.admin.token }}{{ end -}}
  {{- if and (not .Values.redis.existingSecret) (or .Values.redis.password .Values.redis.enabled) -}}
    {{- $_ := set $wanted "redis-password" .Values.redis.password -}}
  {{- end -}}
  {{- range $key, $given := $wanted -}}
    {{- $_ := set $wanted $key (b64enc $given | default (get $stored $key) | default (randAlphaNum 32 | b64enc)) -}}
  {{- end -}}
  {{- $_ := set . "sluiceSecrets" $wanted -}}
{{- end -}}
{{- with .sluiceSecrets }}{{ toYaml . }}{{ end -}}
{{- end }}

{{- define "sluice.adminTokenRef" -}}
{{- if .Values.admin.existingSecret -}}
{{ dict "name" .Values.admin.existingSecret "key" .Values.admin.tokenKey | toJson }}
{{- else -}}
{{ dict "name" (include "sluice.fullname" .) "key" "admin-token" | toJson }}
{{- end -}}
{{- end }}

{{/* Empty if there is no password of its own. */}}
{{- define "sluice.redisPasswordRef" -}}
{{- if .Values.redis.urlKey -}}
{{- else if .Values.redis.existingSecret -}}
{{ dict "name" .Values.redis.existingSecret "key" .Values.redis.passwordKey | toJson }}
{{- else if or .Values.redis.password .Values.redis.enabled -}}
{{ dict "name" (include "sluice.fullname" .) "key" "redis-password" | toJson }}
{{- end -}}
{{- end }}
