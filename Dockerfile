# The build image needs Cargo and a C compiler, and a C library that is no newer than the base image's.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-bookworm
# The C library and the public certificate authorities, with no shell or package manager.
ARG BASE_IMAGE=gcr.io/distroless/cc-debian13:nonroot

# The manifests, and an empty file for each crate's root. This changes only when the dependencies or the targets do.
FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS skeleton
COPY . /src
RUN cd /src && mkdir /skeleton \
    && find . -name Cargo.toml -o -name Cargo.lock | xargs cp --parents -t /skeleton \
    && for root in $(find . -name lib.rs -o -name main.rs -o -path '*/src/bin/*.rs'); do \
        echo 'fn main() {}' | install -D -m 644 /dev/stdin "/skeleton/$root"; \
    done

# It cross-compiles, since an optimised build under emulation is very slow.
FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
ARG TARGETARCH
WORKDIR /src
RUN case "$TARGETARCH" in \
        amd64) cpu=x86_64 compiler=gcc-x86-64-linux-gnu ;; \
        arm64) cpu=aarch64 compiler=gcc-aarch64-linux-gnu ;; \
        *) echo "TARGETARCH is '$TARGETARCH', and must be amd64 or arm64" >&2; exit 1 ;; \
    esac \
    && target=$cpu-unknown-linux-gnu \
    && if ! command -v "$cpu-linux-gnu-gcc"; then \
        apt-get update && apt-get install -y --no-install-recommends "$compiler" "libc6-dev-$TARGETARCH-cross"; \
    fi \
    && if [ ! -d "$(rustc --print target-libdir --target "$target")" ]; then rustup target add "$target"; fi \
    && mkdir /.cargo \
    && printf 'build.target = "%s"\ntarget.%s.linker = "%s"\n' "$target" "$target" "$cpu-linux-gnu-gcc" > /.cargo/config.toml
COPY --from=skeleton /skeleton .
RUN cargo build --profile dist --locked --no-default-features
COPY . .
# Cargo goes by modification times, and the sources may be older than the skeleton's build.
RUN find . -path ./target -prune -o -name '*.rs' -exec touch {} + \
    && cargo build --profile dist --locked --no-default-features \
    && cp target/*/dist/troupe /troupe

# The program alone, for `--target binary --output DIR`.
FROM scratch AS binary
COPY --from=build /troupe /src/LICENSE /

FROM $BASE_IMAGE
COPY --from=build /troupe /usr/local/bin/troupe
COPY LICENSE /usr/share/doc/troupe/LICENSE
ARG VERSION=0.2.0
ARG REVISION=""
ARG SOURCE=""
LABEL org.opencontainers.image.title="Troupe" \
    org.opencontainers.image.description="Runs Kubernetes controllers as supervised actors" \
    org.opencontainers.image.licenses="Apache-2.0" \
    org.opencontainers.image.version="$VERSION" \
    org.opencontainers.image.revision="$REVISION" \
    org.opencontainers.image.source="$SOURCE"
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/troupe"]
CMD ["run"]
