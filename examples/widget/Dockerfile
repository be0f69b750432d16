FROM docker.io/library/rust:1.95-slim-bookworm AS build
WORKDIR /src/widget
COPY --from=library [".", "../.."]
COPY . .
RUN cargo build --release

FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /src/widget/target/release/widget /usr/local/bin/widget
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/widget"]
CMD ["run"]
