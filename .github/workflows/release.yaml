# Publishes a tag such as v0.2.0 to the repository that this runs in, and to that repository's packages.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0

      - name: Name the release
        run: |
          {
            echo "VERSION=${GITHUB_REF_NAME#v}"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
          } >> "$GITHUB_ENV"

      # This fails if the tag is not the chart's version, before anything is published.
      - name: Package the chart
        run: .ci/chart "$VERSION" "$IMAGE" "$RUNNER_TEMP/assets"

      - name: Build the binaries
        run: |
          cd "$RUNNER_TEMP"
          docker buildx build --platform linux/amd64,linux/arm64 --target binary --output binaries "$GITHUB_WORKSPACE"
          for architecture in amd64 arm64; do
            tar -czf "assets/troupe-$VERSION-linux-$architecture.tar.gz" --owner=0 --group=0 \
              -C "binaries/linux_$architecture" troupe LICENSE
          done
          cd assets
          sha256sum troupe-* > SHA256SUMS

      - name: Publish the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker buildx build --platform linux/amd64,linux/arm64 --push --tag "$IMAGE:$VERSION" \
            --build-arg "VERSION=$VERSION" --build-arg "REVISION=$GITHUB_SHA" \
            --build-arg "SOURCE=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          helm push "$RUNNER_TEMP/assets/troupe-$VERSION.tgz" "oci://$IMAGE/charts"

      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          flags=(--repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes)
          if [[ $VERSION == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" "$RUNNER_TEMP"/assets/*
