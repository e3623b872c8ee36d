FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/cli --root /usr/local

FROM debian:bookworm-slim
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin leasehold \
    && install -d -o leasehold -g leasehold -m 0700 /data
COPY --from=build /usr/local/bin/leasehold /usr/local/bin/leasehold
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# A published port cannot reach loopback. The server refuses this address until it has a password.
ENV LEASEHOLD_BIND=0.0.0.0 LEASEHOLD_DIR=/data
VOLUME /data
EXPOSE 6379
ENTRYPOINT ["leasehold"]
CMD ["serve"]
