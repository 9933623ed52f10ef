# Required: the image that you built from the Dockerfile, with its tag or digest.
image: ''
imagePullSecrets: []

# Required: the text of ostiary.yaml, which must set publicUrl. Use --set-file config=ostiary.yaml.
config: ''
# The text of ostiary.lock.json. Use --set-file lock=ostiary.lock.json, up to 1 MB with `config`.
# For a lock of any size, leave this empty, and copy the file to /etc/ostiary in your image.
lock: ''

# Required: the name of a Secret with DATABASE_URL and OSTIARY_SECRET. Its other keys become
# variables too, for each ${NAME} in ostiary.yaml. Replicas read it only when they start.
existingSecret: ''
# Variables that are not secret, as NAME: value.
env: {}

replicas: 2
# Use Recreate for a release whose changelog says to stop every older replica first.
strategy: RollingUpdate
# How many replicas may be down at once while nodes are drained.
maxUnavailable: 1

# How long a new replica may take to migrate the database and start.
startupSeconds: 600
# How long a replica serves on before it gets SIGTERM, while proxies learn that it is leaving.
preStopSeconds: 5
# Needed only if shutdownGrace in `config` is a ${VARIABLE}. Give it the same value, such as 2m.
shutdownGrace: ''

service:
  type: ClusterIP
  port: 8080
  annotations: {}

admin:
  # Who may reach the admin API, the console and /metrics, as peers of a NetworkPolicy. The default
  # is the pods of this namespace, and an empty list is nobody. `kubectl port-forward` still works.
  allowFrom:
    - podSelector: {}

resources:
  requests: { cpu: 500m, memory: 512Mi }

# For more files, such as the certificate authority of your database.
volumes: []
volumeMounts: []

podAnnotations: {}
serviceAccountName: ''
nodeSelector: {}
tolerations: []
