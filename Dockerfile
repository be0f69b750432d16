# Both stages have the same Debian release, and so the same C library.
FROM docker.io/library/rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked --no-default-features

# The C library and the public certificate authorities, with no shell or package manager.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /src/target/dist/troupe /usr/local/bin/troupe
COPY LICENSE /usr/share/doc/troupe/LICENSE
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/troupe"]
CMD ["run"]
