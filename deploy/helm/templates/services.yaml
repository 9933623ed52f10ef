apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "ostiary.selector" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "ostiary.selector" . | nindent 4 }}
  ports:
    - { name: public, port: {{ .Values.service.port }}, targetPort: public }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-admin
  labels: {{- include "ostiary.selector" . | nindent 4 }}
spec:
  type: ClusterIP
  selector: {{- include "ostiary.selector" . | nindent 4 }}
  ports:
    - { name: admin, port: 8081, targetPort: admin }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "ostiary.selector" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "ostiary.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8080 }]
    {{- /* A rule with an empty `from` would admit everyone. */}}
    {{- with .Values.admin.allowFrom }}
    - ports: [{ port: 8081 }]
      from: {{ toJson . }}
    {{- end }}
