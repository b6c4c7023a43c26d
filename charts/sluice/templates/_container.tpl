{{/* What the restricted Pod Security level asks for. It is on the container, since the Pod may be someone else's. */}}
{{- define "sluice.securityContext" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* 90% of a Kubernetes quantity, in bytes. */}}
{{- define "sluice.softMemoryLimit" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]+$" (toString .) -}}
{{- if not (hasKey $units $unit) }}{{ fail "resources.limits.memory must be a size such as 512Mi" }}{{ end -}}
{{- mulf (trimSuffix $unit (toString .)) (get $units $unit) 0.9 | int64 -}}
{{- end }}

{{/* One list item: for initContainers with sidecar.enabled, and otherwise for containers. */}}
{{- define "sluice.container" -}}
{{- $adminPort := int .Values.admin.port -}}
- name: sluice
  image: {{ include "sluice.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  {{- if .Values.sidecar.enabled }}
  restartPolicy: Always
  {{- end }}
  args: [run, /etc/sluice/policy.yaml]
  env:
    - name: SLUICE_ADMIN
      value: "127.0.0.1:{{ $adminPort }}"
    - name: SLUICE_ADMIN_TOKEN
      valueFrom: {secretKeyRef: {{ include "sluice.adminTokenRef" . }}}
    {{- with include "sluice.redisPasswordRef" . }}
    - name: REDIS_PASSWORD
      valueFrom: {secretKeyRef: {{ . }}}
    {{- end }}
    {{- if .Values.redis.urlKey }}
    - name: REDIS_URL
      valueFrom: {secretKeyRef: {{ dict "name" .Values.redis.existingSecret "key" .Values.redis.urlKey | toJson }}}
    {{- end }}
    {{- with ((.Values.resources).limits).memory }}
    - name: GOMEMLIMIT
      value: {{ include "sluice.softMemoryLimit" . | quote }}
    {{- end }}
    {{- with .Values.extraEnv }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  ports:
    {{- range $_, $port := include "sluice.ports" . | fromYaml }}
    - containerPort: {{ int $port }}
    {{- end }}
    - {name: sluice-admin, containerPort: {{ $adminPort }}}
  startupProbe:
    httpGet: {path: /healthz, port: {{ $adminPort }}}
    periodSeconds: 1
    failureThreshold: 30
  livenessProbe:
    httpGet: {path: /healthz, port: {{ $adminPort }}}
    timeoutSeconds: 5
  readinessProbe:
    httpGet: {path: /readyz, port: {{ $adminPort }}}
    periodSeconds: 5
    timeoutSeconds: 3
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  securityContext:
    {{- include "sluice.securityContext" . | nindent 4 }}
  volumeMounts:
    {{- /* A whole directory: a subPath mount would never update. */}}
    - {name: sluice-policy, mountPath: /etc/sluice, readOnly: true}
    {{- if .Values.tls.existingSecret }}
    - {name: sluice-tls, mountPath: /etc/sluice-tls, readOnly: true}
    {{- end }}
    {{- with .Values.extraVolumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* List items for the Pod's volumes. */}}
{{- define "sluice.volumes" -}}
- name: sluice-policy
  configMap: {name: {{ include "sluice.fullname" . | quote }}}
{{- with .Values.tls.existingSecret }}
- name: sluice-tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* What every Pod of this chart's own has. */}}
{{- define "sluice.podBasics" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}
