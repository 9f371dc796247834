---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
port: "@PORT@"
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: false}
  x509: {clientCAFile: /etc/kubernetes/pki/clients.crt}
authorization: {mode: AlwaysAllow}
tlsCertFile: /var/lib/kubelet/pki/kubelet-client-current.pem
tlsPrivateKeyFile: /var/lib/kubelet/pki/kubelet-client-current.pem
resolvConf: ""
makeIPTablesUtilChains: false
# The rest saves time under emulation.
healthzPort: 0
localStorageCapacityIsolation: false
evictionHard: {memory.available: 10Mi}
imageGCHighThresholdPercent: 100
volumeStatsAggPeriod: 1h
cpuCFSQuota: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
