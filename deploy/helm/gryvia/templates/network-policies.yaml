{{- define "gryvia.egressToKubernetes" -}}
# DNS, which OpenShift serves on 5353.
- ports:
    {{- range list 53 5353 }}
    - {protocol: UDP, port: {{ . }}}
    - {protocol: TCP, port: {{ . }}}
    {{- end }}
- ports:
    {{- range .Values.networkPolicy.apiServerPorts }}
    - {protocol: TCP, port: {{ . }}}
    {{- end }}
{{- end }}

{{- define "gryvia.egressToBus" -}}
{{- range .Values.nats.externalServers }}
- ports: [{protocol: TCP, port: {{ regexFind "[0-9]+$" . }}}]
{{- else }}
- to: [{podSelector: {matchLabels: {{ include "gryvia.selector" "nats" | fromYaml | toJson }}}}]
  ports: [{protocol: TCP, port: 4222}]
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $natsPods := dict "matchLabels" (include "gryvia.selector" "nats" | fromYaml) | toJson }}
{{- $servicePods := include "gryvia.servicePods" . | fromYaml | toJson }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gryvia.metadata" (list . "gryvia-services" "services") | nindent 2 }}
spec:
  podSelector: {{ $servicePods }}
  policyTypes: [Ingress, Egress]
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - from: {{ toJson . }}
      ports: [{protocol: TCP, port: 8080}]
  {{- end }}
  egress:
    {{- include "gryvia.egressToKubernetes" . | nindent 4 }}
    {{- include "gryvia.egressToBus" . | nindent 4 }}
{{- if not .Values.nats.externalServers }}
---
# The monitoring port asks for no password and names every account, so only the kubelet gets there.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gryvia.metadata" (list . "gryvia-nats" "nats") | nindent 2 }}
spec:
  podSelector: {{ $natsPods }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Clients are the services, tenants' pods, and tools outside the cluster.
    - ports: [{protocol: TCP, port: 4222}]
      {{- with .Values.networkPolicy.busFrom }}
      from:
        - podSelector: {{ $servicePods }}
        {{- if $.Values.console.enabled }}
        - podSelector: {matchLabels: {{ include "gryvia.selector" "console" | fromYaml | toJson }}}
        {{- end }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - from: [{podSelector: {{ $natsPods }}}]
      ports: [{protocol: TCP, port: 6222}]
  egress:
    {{- include "gryvia.egressToKubernetes" . | nindent 4 }}
    - to: [{podSelector: {{ $natsPods }}}]
      ports: [{protocol: TCP, port: 6222}]
{{- end }}
{{- end }}
