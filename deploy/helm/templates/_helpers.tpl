{{- define "ostiary.selector" -}}
app.kubernetes.io/name: ostiary
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The files that go in /etc/ostiary, by name. */}}
{{- define "ostiary.files" -}}
{{- $config := required "Set config, with --set-file config=ostiary.yaml." .Values.config -}}
{{- if gt (add (len $config) (len .Values.lock)) 1000000 -}}
  {{- fail "config and lock are over 1 MB, too large for a ConfigMap. Leave lock empty, and copy ostiary.lock.json to /etc/ostiary in your image." -}}
{{- end -}}
ostiary.yaml: {{ quote $config }}
{{- with .Values.lock }}
ostiary.lock.json: {{ quote . }}
{{- end }}
{{- end }}

{{/* shutdownGrace, in whole seconds. */}}
{{- define "ostiary.graceSeconds" -}}
{{- $file := regexReplaceAllLiteral `\$\{[^}]*\}` .Values.config "a variable" | fromYaml -}}
{{- if and $file.Error (not .Values.shutdownGrace) -}}
  {{- fail (print "config cannot be read: " $file.Error) -}}
{{- end -}}
{{- $written := .Values.shutdownGrace | default $file.shutdownGrace | default "65s" | toString | trim | lower -}}
{{- $unit := regexFind "^(ms|mil|s|m|h|d)" (regexFind "[a-z]+$" $written) -}}
{{- if not (and $unit (regexMatch `^\d*\.?\d+ *[a-z]+$` $written)) -}}
  {{- fail (printf "shutdownGrace is %s. Set the chart's shutdownGrace to a duration, such as 65s." $written) -}}
{{- end -}}
{{- $secondsIn := dict "ms" 0.001 "mil" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 -}}
{{- mulf (regexFind `^[\d.]+` $written) (get $secondsIn $unit) | ceil | int -}}
{{- end }}
