{{- include "gryvia.credentials" . -}}
# How the CLI finds Gryvia and its bus. Every user of the cluster may read it.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gryvia.metadata" (list . "gryvia-installation" "installation") | nindent 2 }}
data:
  format: "1"
  version: {{ .Chart.AppVersion | quote }}
  namespaces: {{ join "," .Values.namespaces | quote }}
  services: {{ include "gryvia.services" . | fromJson | keys | sortAlpha | join "," | quote }}
  clusterBusUrl: {{ include "gryvia.clusterBusUrl" . | quote }}
  busUrl: {{ .Values.nats.busUrl | quote }}
  busCa: {{ .Credentials.ca | quote }}
  busKeeper: {{ empty .Values.nats.externalServers | quote }}
  pools: {{ toJson .Values.autoscaling.pools | quote }}
  prometheusUrl: {{ .Values.monitoring.prometheus.url | quote }}
  prometheusCa: {{ .Values.monitoring.prometheus.ca | quote }}
