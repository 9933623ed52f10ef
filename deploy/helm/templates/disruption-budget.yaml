apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "ostiary.selector" . | nindent 4 }}
spec:
  maxUnavailable: {{ toJson .Values.maxUnavailable }}
  # Replicas are unready while the database is down, which must not keep a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "ostiary.selector" . | nindent 6 }}
