{{- if .Values.training.enabled }}
{{- if not .Values.bundles.volume }}
{{- fail "training needs bundles.volume, to write the models to" }}
{{- end }}
{{- $context := dict "root" . "component" "train" }}
{{- $template := include "offkilter.trainingPod" $context }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so other inputs make another Job. */}}
  name: {{ include "offkilter.fullname" . }}-train-{{ $template | sha256sum | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "offkilter.labels" . | nindent 4 }}
spec:
  backoffLimit: 1
  template: {{- $template | nindent 4 }}
{{- end }}

{{- define "offkilter.trainingPod" -}}
{{- $values := .root.Values -}}
metadata:
  labels: {{- include "offkilter.selector" .root | nindent 4 }}
    app.kubernetes.io/component: train
  annotations:
    checksum/config: {{ include "offkilter.config" . | sha256sum | quote }}
spec:
  {{- include "offkilter.pod" .root | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: train
      image: "{{ $values.image.repository }}:{{ $values.training.tag | default (printf "%s-train" (include "offkilter.tag" .root)) }}"
      {{- include "offkilter.container" .root | nindent 6 }}
      args: {{ prepend $values.training.args "train" | toStrings | toJson }}
      env:
        - {name: OFFKILTER_CONFIG, value: /config/offkilter.yaml}
      resources: {{- toYaml $values.training.resources | nindent 8 }}
      volumeMounts: {{- include "offkilter.mounts" . | nindent 8 }}
        {{- if $values.training.data }}
        - {name: data, mountPath: /data, readOnly: true}
        {{- end }}
  volumes: {{- include "offkilter.volumes" . | nindent 4 }}
    {{- with $values.training.data }}
    - name: data
      {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}
