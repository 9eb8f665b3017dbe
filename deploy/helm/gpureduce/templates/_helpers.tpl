{{/* The name of every object of this release. */}}
{{- define "gpureduce.name" -}}
{{- $name := .Release.Name -}}
{{- if not (contains .Chart.Name $name) }}{{ $name = printf "%s-%s" $name .Chart.Name }}{{ end -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* Prometheus's job label, which tells this release from all others in the cluster. */}}
{{- define "gpureduce.job" -}}
{{ .Release.Namespace }}/{{ include "gpureduce.name" . }}
{{- end }}

{{- define "gpureduce.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* An object's metadata. Takes a list: the root context, then the object's extra labels. */}}
{{- define "gpureduce.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "gpureduce.name" $root }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "gpureduce.selector" $root | nindent 4 }}
    app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ $root.Release.Service }}
    {{- range rest . | compact }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* A size such as 256MiB or 2GiB, as a number of MiB. */}}
{{- define "gpureduce.mebibytes" -}}
{{ mul (regexFind "[0-9]+" .) (hasSuffix "GiB" . | ternary 1024 1) }}
{{- end }}

{{- define "gpureduce.datasetBytes" -}}
{{ .Values.limits.maxDatasetBytes | default (eq .Values.backend "cuda" | ternary "auto" "1GiB") }}
{{- end }}

{{/* The server's memory bound in MiB, as docs/operations.md derives it. */}}
{{- define "gpureduce.memory" -}}
{{- $queue := include "gpureduce.mebibytes" .Values.limits.maxQueueBytes -}}
{{- $state := include "gpureduce.mebibytes" .Values.limits.maxStateBytes -}}
{{- $message := include "gpureduce.mebibytes" .Values.limits.maxMessageBytes -}}
{{- $gpu := eq .Values.backend "cuda" -}}
{{- $streams := mul .Values.limits.maxStreams (add 8 (mul 3 $message)) -}}
{{- $datasets := $gpu | ternary 0 (include "gpureduce.mebibytes" (include "gpureduce.datasetBytes" .)) -}}
{{- $shared := include "gpureduce.mebibytes" (include "gpureduce.sharedBytes" . | default "0MiB") -}}
{{ add ($gpu | ternary 1024 256) (mul 2 $queue) (mul ($gpu | ternary 2 3) $state) $streams $datasets $shared }}
{{- end }}

{{/* The flags that the chart sets, as a YAML map. */}}
{{- define "gpureduce.flags" -}}
{{- /* gRPC needs brackets around an IPv6 address, and refuses them around any other. */ -}}
{{- $v6 := eq .Values.ipFamily "IPv6" -}}
{{- $any := $v6 | ternary "[::]" "0.0.0.0" -}}
listen: "{{ $any }}:50051"
health-listen: "{{ $any }}:50052"
metrics-listen: "{{ $any }}:9464"
advertise-address: "{{ $v6 | ternary "[$(POD_IP)]" "$(POD_IP)" }}:50051"
backend: {{ .Values.backend }}
{{- if eq .Values.backend "cuda" }}
kernel-mode: {{ .Values.gpu.kernelMode }}
{{- else }}
cpu-threads: "{{ int .Values.cpus }}"
{{- end }}
max-queue-bytes: {{ .Values.limits.maxQueueBytes }}
max-state-bytes: {{ .Values.limits.maxStateBytes }}
max-message-bytes: {{ .Values.limits.maxMessageBytes }}
max-streams: "{{ int .Values.limits.maxStreams }}"
max-dataset-bytes: {{ include "gpureduce.datasetBytes" . }}
{{- if .Values.data.claimName }}
data-dir: /data
{{- else if .Values.data.subPath }}
{{- fail "data.subPath needs data.claimName" }}
{{- end }}
{{- with include "gpureduce.sharedBytes" . }}
unix-socket: /run/gpureduce/gpureduce.sock
max-shared-bytes: {{ . }}
{{- end }}
drain-delay: {{ int .Values.drain.delaySeconds }}s
shutdown-grace: {{ int .Values.drain.graceSeconds }}s
max-connection-age: {{ int .Values.maxConnectionAgeSeconds }}s
log-format: {{ .Values.log.format }}
log-level: {{ .Values.log.level }}
{{- if .Values.tls.secretName }}
tls-cert: /etc/gpureduce/tls/tls.crt
tls-key: /etc/gpureduce/tls/tls.key
{{- end }}
{{- if .Values.tls.clientCaSecretName }}
{{- $_ := required "tls.clientCaSecretName needs tls.secretName" .Values.tls.secretName }}
tls-client-ca: /etc/gpureduce/client-ca/ca.crt
{{- end }}
{{- if .Values.tokens.secretName }}
token-file: /etc/gpureduce/tokens/tokens
{{- end }}
{{- with (.Values.callers).secretName }}
callers-file: /etc/gpureduce/callers/callers
{{- end }}
{{- with (.Values.callers).maxDatasetBytes }}
max-caller-dataset-bytes: {{ . }}
{{- end }}
{{- with (.Values.callers).maxStateBytes }}
max-caller-state-bytes: {{ . }}
{{- end }}
{{- with (.Values.callers).maxStreams }}
max-caller-streams: "{{ int . }}"
{{- end }}
{{- end }}

{{/* The server's arguments. Probes, memory and the drain rest on the chart's own flags, so
     extraArgs may not repeat one. */}}
{{- define "gpureduce.args" -}}
{{- $flags := include "gpureduce.flags" . | fromYaml -}}
{{- $args := list -}}
{{- range $flag, $value := $flags -}}
{{- $args = printf "--%s=%s" $flag $value | append $args -}}
{{- end -}}
{{- range $name, $address := (.Values.s3).buckets -}}
{{- $args = printf "--s3=%s=%s" $name $address | append $args -}}
{{- end -}}
{{- range .Values.extraArgs -}}
{{- if and (hasPrefix "--" .) (splitList "=" . | first | trimPrefix "--" | hasKey $flags) -}}
{{- fail (printf "extraArgs has %s, which the chart sets: use its entry in values.yaml" .) -}}
{{- end -}}
{{- end -}}
{{- concat $args .Values.extraArgs | toYaml -}}
{{- end }}

{{/* The server's environment. extraEnv may not repeat a variable, or name one that a flag hides. */}}
{{- define "gpureduce.env" -}}
{{- $podIP := dict "fieldRef" (dict "fieldPath" "status.podIP") -}}
{{- $env := list (dict "name" "POD_IP" "valueFrom" $podIP) -}}
{{- if ne .Values.backend "cuda" -}}
{{- /* The image says "all", which the NVIDIA runtime grants to a pod that asked for none. */ -}}
{{- $env = dict "name" "NVIDIA_VISIBLE_DEVICES" "value" "void" | append $env -}}
{{- end -}}
{{- $env = include "gpureduce.accumulatorVariable" . | fromYaml | append $env -}}
{{- $env = include "gpureduce.s3Variables" . | fromYamlArray | concat $env -}}
{{- $taken := list -}}
{{- range $env }}{{ $taken = append $taken .name }}{{ end -}}
{{- range include "gpureduce.flags" . | fromYaml | keys -}}
{{- $taken = replace "-" "_" . | upper | printf "GPUREDUCE_%s" | append $taken -}}
{{- end -}}
{{- range .Values.extraEnv -}}
{{- if has .name $taken }}{{ fail (printf "extraEnv has %s, which the chart sets" .name) }}{{ end -}}
{{- end -}}
{{- concat $env (.Values.extraEnv | default list) | toYaml -}}
{{- end }}
