{{- if not .Values.sidecar.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "sluice.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: {{ .Values.service.externalTrafficPolicy }}
  {{- end }}
  selector:
    {{- include "sluice.podLabels" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "sluice.ports" . | fromYaml }}
    {{- if eq $name (include "sluice.mainServer" $) }}
    - {name: proxy, port: {{ int $.Values.service.port }}, targetPort: {{ int $port }}}
    {{- else }}
    - {name: proxy-{{ int $port }}, port: {{ int $port }}, targetPort: {{ int $port }}}
    {{- end }}
    {{- end }}
{{- end }}
