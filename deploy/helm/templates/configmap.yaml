apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "ostiary.selector" . | nindent 4 }}
data: {{- include "ostiary.files" . | nindent 2 }}
