apiVersion: v2
name: berth
description: A Kubernetes scheduler that shows its work
type: application
version: 0.1.0
appVersion: "0.1.0"
