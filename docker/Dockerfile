# Debian 13 for its OpenSSL 3.5: the TLS handshake is most of what a 304 costs.
FROM python:3.13-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/youfeed && /opt/youfeed/bin/pip install --no-cache-dir /source

FROM python:3.13-slim-trixie
RUN useradd --uid 10001 --create-home youfeed && install -d -m 0700 -o youfeed /data
COPY --from=build /opt/youfeed /opt/youfeed
ENV PATH=/opt/youfeed/bin:$PATH YOUFEED_DATA_DIR=/data YOUFEED_LISTEN=0.0.0.0:8080
USER youfeed
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=15s --start-period=60s CMD ["youfeed", "ready"]
ENTRYPOINT ["youfeed"]
CMD ["run"]
