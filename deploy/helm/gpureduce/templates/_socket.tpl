{{/* The budget of shared memory if the server has a Unix socket, and otherwise nothing. */}}
{{- define "gpureduce.sharedBytes" -}}
{{- if or (.Values.socket).containers (.Values.socket).hostPath -}}
{{- .Values.socket.maxSharedBytes | default "512MiB" -}}
{{- end -}}
{{- end }}

{{/* The user's own containers, each with the way to the socket. */}}
{{- define "gpureduce.clientContainers" -}}
{{- $address := dict "name" "GPUREDUCE_SERVER" "value" "unix:/run/gpureduce/gpureduce.sock" -}}
{{- $mount := dict "name" "socket" "mountPath" "/run/gpureduce" "readOnly" true -}}
{{- range deepCopy .Values.socket.containers -}}
{{- $_ := set . "env" (prepend (.env | default list) $address) -}}
{{- $_ := set . "volumeMounts" (append (.volumeMounts | default list) $mount) -}}
{{- list . | toYaml | nindent 0 -}}
{{- end -}}
{{- end }}

{{/* The user's affinity, and a rule against two replicas on a node, which would want the same socket. */}}
{{- define "gpureduce.oneOnEachNode" -}}
{{- $field := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $replicas := dict "matchLabels" (include "gpureduce.selector" . | fromYaml) -}}
{{- $rule := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $replicas -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) -}}
{{- $rules := append (dig "podAntiAffinity" $field list $affinity) $rule -}}
{{- mergeOverwrite $affinity (dict "podAntiAffinity" (dict $field $rules)) | toYaml -}}
{{- end }}
