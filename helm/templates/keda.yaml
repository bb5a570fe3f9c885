{{- if .Values.keda.enabled }}
{{- $name := printf "%s-score" (include "offkilter.fullname" .) }}
{{- $config := include "offkilter.config" (dict "root" . "component" "score") | fromYaml }}
{{- $secrets := .Values.secrets }}
{{- $sasl := dig "security" "sasl" dict $config }}
{{- $mechanisms := dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512" }}
{{- $secured := or $secrets.kafka.existingSecret $secrets.kafkaCa.existingSecret }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "offkilter.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  # With no worker, nobody would notice that a sensor has gone silent.
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ min .Values.keda.maxReplicas (dig "topics" "partitions" 24 $config) }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Every step moves state, and the pause while it moves is itself lag.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 180
          policies: [{type: Pods, value: 2, periodSeconds: 300}]
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies: [{type: Pods, value: 1, periodSeconds: 900}]
  triggers:
    {{- range $role, $lag := dict "ingest" .Values.keda.sourceLag "score" .Values.keda.readingsLag }}
    - type: kafka
      name: {{ $role }}
      metadata:
        bootstrapServers: {{ $.Values.broker | quote }}
        consumerGroup: "{{ $config.name }}.{{ $role }}"
        {{- if eq $role "score" }}
        topic: {{ dig "topics" "readings" (printf "%s.readings" $config.name) $config | quote }}
        {{- end }}
        lagThreshold: {{ int64 $lag | quote }}
        {{- if dig "security" "tls" $sasl $config }}
        tls: enable
        {{- end }}
        {{- with $sasl }}
        sasl: {{ get $mechanisms (upper .mechanism) | required "KEDA needs config.security.sasl.mechanism to be PLAIN or SCRAM" }}
        {{- end }}
      {{- if $secured }}
      authenticationRef: {name: {{ $name }}}
      {{- end }}
    {{- end }}
{{- if $secured }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "offkilter.labels" . | nindent 4 }}
spec:
  secretTargetRef:
    {{- with $secrets.kafkaCa.existingSecret }}
    - {parameter: ca, name: {{ quote . }}, key: {{ quote $secrets.kafkaCa.key }}}
    {{- end }}
    {{- with $secrets.kafka }}
    {{- if and .existingSecret .certificateKey }}
    - {parameter: cert, name: {{ quote .existingSecret }}, key: {{ quote .certificateKey }}}
    - {parameter: key, name: {{ quote .existingSecret }}, key: {{ quote .privateKeyKey }}}
    {{- end }}
    {{- if and .existingSecret $sasl }}
    - {parameter: password, name: {{ quote .existingSecret }}, key: {{ quote .passwordKey }}}
    - {parameter: username, name: {{ $name }}-user, key: username}
    {{- end }}
    {{- end }}
{{- with $sasl }}
---
# KEDA takes the user's name only from a Secret, and Strimzi's has none.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-user
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "offkilter.labels" $ | nindent 4 }}
stringData:
  username: {{ .username | quote }}
{{- end }}
{{- end }}
{{- end }}
