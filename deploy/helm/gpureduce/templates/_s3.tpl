{{/* The variables that lead the server to its buckets, as a YAML list. */}}
{{- define "gpureduce.s3Variables" -}}
{{- with .Values.s3 }}
{{- if and .secretName .roleArn }}{{ fail "s3 has both secretName and roleArn: set one" }}{{ end }}
{{- if and .buckets $.Values.networkPolicy.enabled (not $.Values.networkPolicy.egress) }}
{{- fail "s3.buckets needs networkPolicy.egress, or no pod could reach them" }}
{{- end }}
{{- range $name, $value := dict "AWS_REGION" .region "AWS_ENDPOINT_URL_S3" .endpoint "AWS_ROLE_ARN" .roleArn }}
{{- if $value }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- if .roleArn }}
- {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /etc/gpureduce/web-identity/token}
{{- end }}
{{- with $secret := .secretName }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- {name: {{ . }}, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
