apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ quote .Release.Name }}}
  ports:
    - {port: 80, targetPort: {{ int .Subcharts.sluice.Values.containerPort }}}
