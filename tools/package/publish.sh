#!/usr/bin/env bash
# Pushes the image that ./dev package made to REGISTRY/drover, and a chart that names it by its
# digest to REGISTRY/charts/drover, or to $CHART_REGISTRY/drover. It needs skopeo and helm, both
# logged in.
set -euo pipefail

die() {
  echo "publish: $*" >&2
  exit 1
}

root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
(($# == 1 || $# == 2)) || die "usage: $0 HOST[:PORT][/PATH] [FOLDER WITH THE IMAGE]"
registry=${1%/}
[[ $registry =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*$ ]] ||
  die "'$1' is no registry: give one in lower case, such as ghcr.io/my-team"
charts=${CHART_REGISTRY:-$registry/charts}
version=$(sed -n 's/^appVersion: //p' "$root/deploy/helm/drover/Chart.yaml")
image=${2:-$root/dist}/drover-$version.oci.tar
[[ -f $image ]] || die "there is no $image: run ./dev package"

skopeo_flags=() helm_flags=()
if [[ $registry =~ ^(localhost|127\.0\.0\.1)(:|/|$) ]]; then
  skopeo_flags=(--dest-tls-verify=false) helm_flags=(--plain-http)
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The policy is about the signatures of a source, and this one is our own file.
skopeo --insecure-policy copy --quiet --preserve-digests --digestfile "$work/digest" \
  "${skopeo_flags[@]}" "oci-archive:$image" "docker://$registry/drover:$version"

cp -r "$root/deploy/helm/drover" "$work/chart"
sed -i "s|^  repository: \"\"|  repository: $registry/drover|" "$work/chart/values.yaml"
# Not among the values, where `helm upgrade --reuse-values` would keep the old one.
printf 'annotations:\n  imageDigest: %s\n' "$(<"$work/digest")" >>"$work/chart/Chart.yaml"
helm package "$work/chart" --destination "$work" >/dev/null
helm push "${helm_flags[@]}" "$work/drover-$version.tgz" "oci://$charts" >&2
echo "helm install drover oci://$charts/drover --version $version -n drover-system --create-namespace"
