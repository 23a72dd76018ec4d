{{/* Fails on what the schema cannot check in one rule of a gateway. It takes the rule's path, the rule, and a dict in which it notes each listen port's entry. */}}
{{- define "mooring.checkGatewayRule" }}
{{- $path := index . 0 }}
{{- $rule := index . 1 }}
{{- $listen := index . 2 }}
{{- range $i, $from := $rule.from }}
{{- range (.selector).matchExpressions }}
{{- if eq (hasSuffix "In" .operator) (empty .values) }}{{ fail (printf "%s.from[%d]: In and NotIn need values, and the other operators take none" $path $i) }}{{ end }}
{{- end }}
{{- end }}
{{- range $i, $to := $rule.to }}
{{- if eq (hasKey $to "host") (hasKey $to "cidr") }}{{ fail (printf "%s.to[%d] needs either a host or a cidr" $path $i) }}{{ end }}
{{- $host := $to.host | default "" | lower | trimSuffix "." }}
{{- if regexMatch `^169\.254\.[0-9]+\.[0-9]+(/[0-9]+)?$` ($to.host | default $to.cidr) }}{{ fail (printf "%s.to[%d] is link-local, which is never allowed" $path $i) }}{{ end }}
{{- if regexMatch `^(0|10|127|172\.(1[6-9]|2[0-9]|3[01])|192\.168|198\.1[89]|100\.(6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7]))(\.[0-9]+)+$` $host }}
{{- if not (has (dict "cidr" (print $to.host "/32") "port" $to.port) $rule.to) }}{{ fail (printf "%s.to[%d] is a private IP, so also list {cidr: %s/32, port: %v}" $path $i $to.host $to.port) }}{{ end }}
{{- end }}
{{- /* The gateway knows all public suffixes, such as co.uk. */}}
{{- if regexMatch `^\*\.[^.]+$` $host }}{{ fail (printf "%s.to[%d] is %s, which covers a public suffix" $path $i $host) }}{{ end }}
{{- with $to.cidr }}
{{- $parts := regexSplit "[./]" . -1 }}
{{- $number := 0 }}
{{- range initial $parts }}{{ $number = add (mul $number 256) (atoi .) }}{{ end }}
{{- range until (int (sub 32 (atoi (last $parts)))) }}
{{- if mod $number 2 }}{{ fail (printf "%s.to[%d].cidr is %s, and must begin with the first address of its range" $path $i $to.cidr) }}{{ end }}
{{- $number = div $number 2 }}
{{- end }}
{{- end }}
{{- with $to.listen }}
{{- $port := toString (int .) }}
{{- $entry := dict "host" $host "port" (int $to.port) }}
{{- if hasPrefix "*." $host }}{{ fail (printf "%s.to[%d]: a wildcard takes no listen" $path $i) }}{{ end }}
{{- if or $to.cidr (has $port (list "3128" "8081")) (not (deepEqual $entry (get $listen $port | default $entry))) }}
{{- fail (printf "%s.to[%d]: listen needs a host, and a port of its own other than 3128 and 8081" $path $i) }}
{{- end }}
{{- $_ := set $listen $port $entry }}
{{- end }}
{{- end }}
{{- end }}
