{{- range $component, $roles := dict "score" "ingest,score" "alert" "alert" }}
{{- $worker := get $.Values $component }}
{{- $name := printf "%s-%s" (include "offkilter.fullname" $) $component }}
{{- $context := dict "root" $ "component" $component }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %s" (include "offkilter.selector" $) $component }}
---
# A Deployment is enough: all state is in Kafka.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "offkilter.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  {{- if not (and $.Values.keda.enabled (eq $component "score")) }}
  replicas: {{ $worker.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
        {{- with $worker.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/config: {{ include "offkilter.config" $context | sha256sum | quote }}
        {{- with $worker.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "offkilter.pod" $ | nindent 6 }}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      {{- range $key, $value := pick $worker "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: worker
          image: "{{ $.Values.image.repository }}:{{ include "offkilter.tag" $ }}"
          {{- include "offkilter.container" $ | nindent 10 }}
          args: [worker, --roles, {{ $roles | quote }}]
          env:
            - {name: OFFKILTER_CONFIG, value: /config/offkilter.yaml}
            {{- with $worker.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: {{ include "offkilter.port" $ }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          # Neither an outage of Kafka nor a long recovery fails this one.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 8
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml $worker.resources | nindent 12 }}
          volumeMounts: {{- include "offkilter.mounts" $context | nindent 12 }}
      volumes: {{- include "offkilter.volumes" $context | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "offkilter.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: {{ include "offkilter.port" $ }}, targetPort: http}
{{- if $.Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "offkilter.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
