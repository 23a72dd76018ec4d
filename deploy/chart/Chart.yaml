apiVersion: v2
name: mooring
description: Static public IPs, pod CIDRs, labels, DNS and replacement for Kubernetes nodes
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.31.0-0"
