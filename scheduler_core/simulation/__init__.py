"""One model of Kubernetes. Forecasts, fixes, manifests in `berth explain`, policy previews and the demo all use it.

It is built as Kubernetes is. `World` stores objects and tells watchers of each change. `ApiServer` admits what is
written to it. Controllers and kubelets watch the world and write back, and only what has changed makes them work.
`Kubernetes` is all of these on a given clock, and `Simulation` adds Berth's own engine and a virtual clock.
"""
