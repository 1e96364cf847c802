# The image with the agent, the webhook, the sweeper and the history: docker build --tag startline .

FROM rust:1.95-bookworm AS build
# Set this to 0 to seed random numbers from CPU jitter too: see docs/security.md.
ARG AWS_LC_SYS_NO_JITTER_ENTROPY
WORKDIR /src
COPY . .
# --workspace gives dependencies the same features as in the programs that are tested.
RUN cargo build --locked --release --workspace \
    --bin startline-agent --bin startline-webhook --bin startline-sweeper --bin startline-history

FROM gcr.io/distroless/cc-debian13:nonroot
LABEL org.opencontainers.image.title="Startline" \
    org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/startline/LICENSE
COPY --from=build \
    /src/target/release/startline-agent \
    /src/target/release/startline-webhook \
    /src/target/release/startline-sweeper \
    /src/target/release/startline-history \
    /usr/local/bin/
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
# The base starts in its user's home, which a pod with another runAsUser may not enter.
WORKDIR /
CMD ["startline-agent"]
