{{- $secret := required "Set existingSecret to the name of a Secret with DATABASE_URL and OSTIARY_SECRET." .Values.existingSecret -}}
{{- $fixed := dict "HOST" "0.0.0.0" "PORT" "8080" "OSTIARY_ADMIN_HOST" "0.0.0.0" "OSTIARY_ADMIN_PORT" "8081" "OSTIARY_CONFIG" "/etc/ostiary/ostiary.yaml" "OSTIARY_DATA_DIR" "/data/ostiary" "HOME" "/home/node" -}}
{{- range $name, $_ := .Values.env -}}
  {{- if or (hasKey $fixed $name) (has $name (list "DATABASE_URL" "OSTIARY_SECRET")) -}}
    {{- fail (printf "Remove env.%s, which the chart sets itself or takes from existingSecret." $name) -}}
  {{- end -}}
{{- end -}}
{{- $stopSeconds := add .Values.preStopSeconds (include "ostiary.graceSeconds" .) 15 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "ostiary.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds $stopSeconds 120 }}
  strategy:
    type: {{ .Values.strategy }}
    {{- if eq .Values.strategy "RollingUpdate" }}
    # A replica leaves only once another is ready, so an invalid configuration stops no old one.
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
    {{- end }}
  selector:
    matchLabels: {{- include "ostiary.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ostiary.selector" . | nindent 8 }}
      annotations:
        # Changed files change the pods, which starts a rollout.
        checksum/files: {{ include "ostiary.files" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # The preStop pause, shutdownGrace, and 15 seconds to close.
      terminationGracePeriodSeconds: {{ $stopSeconds }}
      # The pod's first process then reaps whatever stdio servers leave behind.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      {{- range $key := list "imagePullSecrets" "serviceAccountName" "nodeSelector" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "ostiary.selector" . | nindent 14 }}
      containers:
        - name: gateway
          image: {{ required "Set image to the image that you built, with its tag." .Values.image | quote }}
          args: [serve]
          ports:
            - { name: public, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          envFrom:
            - secretRef: { name: {{ quote $secret }} }
          env:
            # Named, so that no pod starts without them and serves from an embedded database.
            {{- range list "DATABASE_URL" "OSTIARY_SECRET" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: { name: {{ quote $secret }}, key: {{ . }} }
            {{- end }}
            {{- range $name, $value := merge $fixed .Values.env }}
            - { name: {{ quote $name }}, value: {{ quote $value }} }
            {{- end }}
          # The gateway listens only once it has migrated the database.
          startupProbe:
            httpGet: { path: /healthz, port: public }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.startupSeconds 2 }}
          readinessProbe:
            httpGet: { path: /readyz, port: public }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: public }
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: { seconds: {{ .Values.preStopSeconds }} }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # Single files, so that a lock in the image's /etc/ostiary stays visible.
            {{- range $name, $_ := include "ostiary.files" . | fromYaml }}
            - { name: files, mountPath: /etc/ostiary/{{ $name }}, subPath: {{ $name }}, readOnly: true }
            {{- end }}
            - { name: data, mountPath: /data }
            - { name: home, mountPath: /home/node }
            - { name: tmp, mountPath: /tmp }
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - { name: files, configMap: { name: {{ .Release.Name }} } }
        - { name: data, emptyDir: {} }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
