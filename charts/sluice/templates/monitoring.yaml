{{- define "sluice.monitoringMetadata" -}}
{{ include "sluice.metadata" . }}
  {{- with (first .).Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "sluice.monitoringMetadata" (list . "") | nindent 2 }}
spec:
  selector:
    matchLabels: {sluice/admin: {{ include "sluice.fullname" . | quote }}}
  endpoints:
    - port: admin
{{- end }}

{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "sluice.monitoringMetadata" (list . "") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sluice.podLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: sluice-admin
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sluice.monitoringMetadata" (list . "") | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluice.monitoringMetadata" (list . "-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  sluice.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
