apiVersion: v2
name: gpureduce
description: Exact array reductions as a gRPC service, on GPUs or CPUs
type: application
version: 0.2.0
appVersion: 0.2.0
# The first release in which gRPC probes are stable.
kubeVersion: ">=1.27.0-0"
