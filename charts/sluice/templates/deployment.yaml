{{- if not .Values.sidecar.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sluice.metadata" (list . "") | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  strategy:
    {{- if include "sluice.hasRedis" . }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    {{- /* Two Pods on the memory store, even for a moment, could both hold one lock. */}}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "sluice.podLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "sluice.podLabels" . | fromYaml) .Values.podLabels (include "sluice.labels" . | fromYaml) | toYaml | nindent 8 }}
      annotations:
        {{- merge (include "sluice.podAnnotations" . | fromYaml) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "sluice.podBasics" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      containers:
        {{- include "sluice.container" . | nindent 8 }}
      volumes:
        {{- include "sluice.volumes" . | nindent 8 }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}
