{{- if include "mooring.rbac" . }}
{{- if has "podcidr" .Values.controllers }}
{{ include "mooring.grant" (list . "podcidr" "") }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  # Its IP shows the Service range where there are no ServiceCIDRs.
  - {apiGroups: [""], resources: [services], resourceNames: [kubernetes], verbs: [get]}
  # Mooring waits while that allocator runs.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [node-ipam-controller], verbs: [list, watch]}
  # Patch is for the finalizer.
  - {apiGroups: [networking.x-k8s.io], resources: [clustercidrs], verbs: [list, watch, patch]}
  - {apiGroups: [networking.x-k8s.io], resources: [clustercidrs/status], verbs: [update]}
{{- end }}
{{- end }}
