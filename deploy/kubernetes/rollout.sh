#!/bin/sh
# Restarts the pods that do not have the StatefulSet's current template.
#
#   rollout.sh [KUBECTL_OPTION...]
#
# It evicts pods instead of deleting them. Kubernetes refuses an eviction that
# would break the PodDisruptionBudget, so the cluster keeps its quorum even if a
# pod is already down, or fails during the rollout.
set -eu

field() {
  path=$1
  shift
  kubectl "$@" get statefulset picket -o "jsonpath={$path}"
}

namespace=$(field .metadata.namespace "$@")
generation=$(field .metadata.generation "$@")
replicas=$(field .spec.replicas "$@")
until observed=$(field .status.observedGeneration "$@") && [ "${observed:-0}" -ge "$generation" ]; do sleep 1; done

while :; do
  revision=$(field .status.updateRevision "$@")
  outdated=$(kubectl "$@" get pods -l "app.kubernetes.io/name=picket,controller-revision-hash!=$revision" -o 'jsonpath={.items[*].metadata.name}')
  if [ -z "$outdated" ] && [ "$(field '.status.updatedReplicas} {.status.readyReplicas' "$@")" = "$replicas $replicas" ]; then
    echo "All $replicas pods are up to date and ready."
    exit 0
  fi
  for pod in $outdated; do
    if refusal=$(printf '{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"%s"}}' "$pod" |
      kubectl "$@" create --raw "/api/v1/namespaces/$namespace/pods/$pod/eviction" -f - 2>&1); then
      echo "Restarting $pod."
    else
      case $refusal in
        *TooManyRequests* | *NotFound*) echo "Not restarting $pod yet: $refusal" ;;
        *) echo "$refusal" >&2; exit 1 ;;
      esac
    fi
  done
  sleep 5
done
