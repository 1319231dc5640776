# A tag such as v0.1.0 publishes the image, the chart and the tarball. They go to GitHub's registry,
# unless the repository has the variable REGISTRY and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Check the tag
        run: |
          version=$(sed -n 's/^appVersion: //p' deploy/helm/drover/Chart.yaml)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "The tag is $GITHUB_REF_NAME, but the version is $version." >&2
            exit 1
          fi

      # Ubuntu's AppArmor restricts them, and the tests that run the tarball and the image would skip.
      - name: Allow user namespaces
        run: |
          sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
          unshare --map-root-user --mount mount -t tmpfs none /mnt

      - name: Test
        run: ./dev test

      - name: Package
        run: |
          SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) ./dev package
          cd dist
          sha256sum drover-*.tar.gz drover-*.oci.tar >SHA256SUMS

      - name: Push the image and the chart
        env:
          REGISTRY: ${{ vars.REGISTRY || format('ghcr.io/{0}', github.repository_owner) }}
          CHART_REGISTRY: ${{ vars.CHART_REGISTRY }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          # GitHub's token is sent to no other registry.
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || ((!vars.REGISTRY || startsWith(vars.REGISTRY, 'ghcr.io/')) && github.token) || '' }}
        run: |
          registry=${REGISTRY,,}
          login=("${registry%%/*}" --username "$REGISTRY_USER" --password-stdin)
          command -v skopeo >/dev/null || { sudo apt-get update && sudo apt-get install --yes skopeo; }
          skopeo login "${login[@]}" <<<"$REGISTRY_PASSWORD"
          ./dev exec helm registry login "${login[@]}" <<<"$REGISTRY_PASSWORD"
          install=$(./dev exec tools/package/publish.sh "$registry")
          printf 'Install it with:\n\n    %s\n' "$install" >dist/notes.md

      - name: Publish the tarball
        env:
          GH_TOKEN: ${{ github.token }}
        run: >-
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file dist/notes.md
          dist/drover-*.tar.gz dist/drover-*.oci.tar dist/SHA256SUMS
