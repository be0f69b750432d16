apiVersion: v2
name: troupe
description: Runs Kubernetes controllers as supervised actors
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
keywords: [controller, edge, openyurt, hosted-control-planes]
