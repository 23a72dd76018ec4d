# Any of address, podcidr, label, dns, drift, cycle, reserve and notify. Only these get RBAC and CRDs.
controllers: [address]

# No image is published: build one from the Dockerfile.
image:
  repository: mooring
  # The chart's appVersion, if empty. Quote one that is all digits. A digest goes after it: v1@sha256:...
  tag: ""
  pullSecrets: []

# aws or gcp.
cloud: aws
# If empty, the SDK's usual rules.
region: ""
aws:
  # For IRSA. Pod Identity needs nothing here: associate the role with the ServiceAccount.
  roleARN: ""
gcp:
  project: ""
  # For Workload Identity through a Google service account. A direct binding needs nothing here.
  serviceAccount: ""
  # Or a Secret that has a key file under key.json.
  credentialsSecret: ""

# AddressPools: each name with its spec. One that is taken out of here stays until you delete it.
pools: {}
# For pools that are not in these values: the namespaces that their spec.pods name, which must
# exist, and whether any has a failover.heartbeatTimeout. Mooring gets the permissions for those.
podNamespaces: []
nodeLeases: false

# Label rules: each label's key with its selectors.
labelRules: {}

dns:
  # Hosted zone IDs or managed zone names.
  zones: []
  # Marks this cluster's records, and its notifications. If empty, the UID of kube-system.
  clusterName: ""
  # The project of the managed zones, if it is not gcp.project.
  gcpProject: ""

notify:
  # The Secret that has the webhook's URL, in the release's namespace, and the key under which it does.
  secret: ""
  key: url
  # slack or json.
  format: slack

drift:
  # Namespaces whose OnDelete DaemonSets count.
  namespaces: [kube-system]
cycle:
  # Where drift makes its requests.
  namespace: kube-system
  # Further namespaces whose requests are honoured.
  otherNamespaces: []

# For podcidr, where the network plugin waits for a pod CIDR. The restricted Pod Security profile forbids it.
hostNetwork: false
# If empty: Default, which is the node's resolver, with hostNetwork, or if a pool above has a taint, cycle and notify are off,
# and args, env and apiserver have no address that may be in the cluster. Otherwise ClusterFirst.
dnsPolicy: ""
# The API server's URL, where the Service "kubernetes" does not work yet.
apiserver: ""
port: 8081

crds:
  install: true
  # Names of CRDs to leave out. helm install does that by itself for another tool's; helm template cannot.
  except: []

replicas: 2
# A leader with all six controllers and 5,000 nodes fits in this memory. See docs/performance.md.
resources:
  requests: {cpu: 20m, memory: 160Mi}
priorityClassName: system-cluster-critical
nodeSelector: {}
# Those for the taints of the pools above are added.
tolerations: []
podLabels: {}
podAnnotations: {}

# Further flags, and variables as in a container's env.
args: [-v=2]
env: []
