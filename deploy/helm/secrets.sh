#!/bin/bash
# Makes an installation's credentials in DIR, keeping those that are there, and puts each part's folder into
# NAMESPACE as the Secret crossdock-PART. The authority's key stays in DIR.
#   secrets.sh DIR NAMESPACE [OPTION...]     the options are those of `crossdock credentials`
set -euo pipefail

if (($# < 2)) || [[ $1 == -* || $2 == -* ]]; then
  echo "usage: $0 DIR NAMESPACE [--public-name HOST]... [--renew]" >&2
  exit 2
fi
dir=$1 namespace=$2

secret() { # NAME PATH
  # On the server's side, since a client's apply copies the values into an annotation.
  kubectl create secret generic "crossdock-$1" --namespace "$namespace" --from-file "$2" --dry-run=client --output json |
    kubectl apply --server-side --force-conflicts --field-manager crossdock-secrets --filename -
}

present=$(kubectl get secret crossdock-gateway --namespace "$namespace" --ignore-not-found --output 'jsonpath={.data.secrets\.key}')
if [[ $present && ! ${CROSSDOCK_REPLACE_KEYS:-} ]] && ! base64 -d <<<"$present" | cmp -s - "$dir/gateway/secrets.key"; then
  echo "$namespace has the credentials of another folder than $dir, and its stored secrets can be read only with those." >&2
  echo "Give that folder or, to replace them all the same, set CROSSDOCK_REPLACE_KEYS=1." >&2
  exit 1
fi

crossdock credentials "$dir" --domain "$namespace.svc" "${@:3}"

if [[ ! $(kubectl get namespace "$namespace" --ignore-not-found --output name) ]]; then
  kubectl create namespace "$namespace"
  kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted
fi

secret ca "$dir/gateway/ca.crt"
for key in "$dir"/gateway/*.pub; do # one for each service
  service=$(basename "$key" .pub)
  secret "$service" "$dir/$service"
done
secret nats "$dir/nats"
secret postgres "$dir/postgres"
